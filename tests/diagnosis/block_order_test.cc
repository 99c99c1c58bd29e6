// Blocks of rows or experts in another order.
#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "support/diagnosing.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using Order = std::vector<std::int64_t>;

Order InOrder(std::int64_t count) {
  Order order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order Exchanging(std::int64_t count, std::int64_t one, std::int64_t other) {
  Order order = InOrder(count);
  std::swap(order[one], order[other]);
  return order;
}

Order Shuffled(std::int64_t count, std::mt19937_64& random) {
  Order order = InOrder(count);
  for (std::int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[random() % i]);
  return order;
}

Order SortedAsText(std::int64_t count, std::int64_t first = 0) {
  Order order = InOrder(count);
  std::ranges::sort(order, {}, [&](std::int64_t i) { return std::to_string(i + first); });
  return order;
}

// Cuts the first axis into equal blocks, and takes them in that order.
Tensor Reordered(const Tensor& tensor, const Order& order) {
  const std::vector<double> values = Values(tensor);
  const std::int64_t length = tensor.size() / std::ssize(order);
  std::vector<double> moved;
  for (const std::int64_t block : order) {
    moved.insert(moved.end(), values.begin() + block * length,
                 values.begin() + (block + 1) * length);
  }
  return Tensor(tensor.shape(), moved).Cast(tensor.dtype());
}

void ExpectOrder(const Tensor& actual, const Tensor& reference, const std::string& words) {
  ExpectCause(actual, reference, Cause::kRowsRegrouped, words);
}

TEST(BlockOrder, OfNumbersSortedAsText) {
  const Tensor experts = Gaussian({16, 8, 64}, 1);
  EXPECT_EQ(DiagnosePair(Reordered(experts, SortedAsText(16)), experts).detail,
            "slices of the first axis are regrouped: the 16 are in the order of numbers sorted as "
            "text (0, 1, 10, 11, 12, 13, 14, 15, ...); undone, relerr is 0");
  ExpectOrder(experts, Reordered(experts, SortedAsText(16)), "in the reference, the 16 are in");
  const Tensor shards = Gaussian({240, 32}, 2);
  ExpectOrder(Reordered(shards, SortedAsText(12)), shards,
              "rows are regrouped: 12 blocks of 20 are in the order of numbers sorted as text");
  ExpectOrder(Reordered(shards, SortedAsText(12, 1)), shards, "as text (1, 10, 11, 12, 2, ");
  ExpectOrder(Reordered(shards, SortedAsText(120)), shards, "as text (0, 1, 10, 100, 101, ");
}

TEST(BlockOrder, WithTwoExchanged) {
  const Tensor head = Gaussian({128, 64}, 1);
  ExpectOrder(Reordered(head, {1, 0, 2, 3}), head,
              "rows are regrouped: of 4 blocks of 32, 0 and 1 are exchanged");
  ExpectOrder(Reordered(head, Exchanging(128, 7, 90)), head, "regrouped: 7 and 90 are exchanged");
  const Tensor experts = Gaussian({128, 8, 32}, 2);
  ExpectOrder(Reordered(experts, Exchanging(128, 100, 101)), experts, "100 and 101 are exchanged");
}

TEST(BlockOrder, InColumnsVectorsAndComplexMatrices) {
  const Order order = {3, 0, 4, 1, 2};
  const Tensor matrix = Gaussian({160, 32}, 1);
  ExpectOrder(Reordered(matrix, order).Transposed(), matrix.Transposed(),
              "columns are regrouped: 5 blocks of 32 are in another order (3, 0, 4, 1, 2), with 5");
  const Tensor bias = Gaussian({320}, 2);
  ExpectOrder(Reordered(bias, order), bias, "5 blocks of 64");
  const auto complex = [](const Tensor& tensor) {
    return detail::MakeTensor({DType::kC64, {160, 16}, detail::BytesOf(tensor)});
  };
  EXPECT_THAT(DiagnosePair(complex(Reordered(matrix, order)), complex(matrix)),
              Blames(Cause::kRowsRegrouped, "5 blocks of 32"));
}

TEST(BlockOrder, OfExpertsIsNotTakenForRope) {
  const Tensor experts = Gaussian({8, 16, 32}, 1);
  ExpectOrder(Reordered(experts, {0, 4, 1, 5, 2, 6, 3, 7}), experts, "(0, 4, 1, 5, 2, 6, 3, 7)");
  ExpectOrder(Reordered(experts, Exchanging(8, 1, 2)), experts, "1 and 2 are exchanged");
}

TEST(BlockOrder, BeatsANamedLayoutThatFitsLessWell) {
  const Tensor fused = Gaussian({256, 32}, 1);
  const Tensor halves = Reordered(fused, {1, 0});
  ExpectOrder(halves, fused, "the two halves are exchanged");
  ExpectOrder(Reordered(halves, Exchanging(64, 3, 9)), fused,
              "64 blocks of 4 are in another order");
}

TEST(BlockOrder, PassesOverBlocksThatAreAlike) {
  const Tensor padded = Spliced(Gaussian({128, 32}, 1), 80 * 32, std::vector<double>(48 * 32));
  ExpectOrder(Reordered(padded, Exchanging(16, 2, 5)), padded, "2 and 5 are exchanged");
  ExpectOrder(Reordered(padded, Exchanging(16, 2, 13)), padded, "2 and 13 are exchanged");
}

TEST(BlockOrder, IsFoundWhateverItIs) {
  std::mt19937_64 random(1);
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const auto count = static_cast<std::int64_t>(5 + random() % 40);
    const auto rows = static_cast<std::int64_t>(1 + random() % 6);
    const Shape shape = seed % 2 == 0 ? Shape{count * rows, 64} : Shape{count, rows + 1, 32};
    const Tensor weights = seed % 3 == 0 ? HeavyTailed(shape, seed) : Gaussian(shape, seed);
    const Tensor moved = Reordered(weights, Shuffled(count, random));
    SCOPED_TRACE(::testing::Message() << "seed " << seed << ", " << weights);
    EXPECT_THAT(DiagnosePair(moved, weights), Blames(Cause::kRowsRegrouped, "undone, relerr is 0"));
    EXPECT_THAT(DiagnosePair(AsQ4_0(moved), weights), Blames(Cause::kRowsRegrouped));
  }
}

TEST(BlockOrder, IsNotInvented) {
  const auto is_no_order = ::testing::Not(Blames(Cause::kRowsRegrouped));
  const Tensor experts = Gaussian({8, 8, 32}, 1);
  EXPECT_THAT(DiagnosePair(Reordered(experts, {0, 1, 0, 1, 0, 1, 0, 1}), experts), is_no_order);
  EXPECT_THAT(DiagnosePair(Reordered(experts, {1, 2, 3, 4, 5, 6, 7, 7}), experts), is_no_order);
  // Rows that are multiples of one row can be paired with any others of the kind.
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const std::int64_t rows = 8 << seed % 4;
    const std::int64_t rank = seed % 3 == 0 ? 2 : 1;
    const Tensor basis = Gaussian({rank, 32}, seed + 100);
    EXPECT_THAT(DiagnosePair(MatMul(Gaussian({rows, rank}, seed), basis),
                             MatMul(Gaussian({rows, rank}, seed + 200), basis)),
                is_no_order)
        << seed;
  }
}

}  // namespace
}  // namespace ckptest::test
