#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <complex>
#include <numeric>
#include <random>

#include "ckptest/digest.h"
#include "ckptest/matchers/comparison.h"
#include "ckptest/matchers/scales.h"
#include "dtypes/floats.h"
#include "support/testing.h"
#include "tensor/data.h"
#include "tensor/values.h"

namespace ckptest::test {
namespace {

using ::testing::ElementsAre;

// Through the chunk loop, which reads in other steps than Tensor::Read does.
std::vector<double> ScannedValues(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  detail::ReadAll(tensor, values);
  return values;
}

// The slow, plain way to do what the views do.
struct PlainArray {
  Shape shape;
  std::vector<double> values;

  PlainArray Strided(const Shape& to, const Shape& strides, std::int64_t offset) const {
    PlainArray result = {to, std::vector<double>(*detail::ElementCount(to))};
    for (std::size_t i = 0; i < result.values.size(); ++i) {
      std::int64_t from = offset;
      auto rest = static_cast<std::int64_t>(i);
      for (std::size_t axis = to.size(); axis-- > 0; rest /= to[axis]) {
        from += rest % to[axis] * strides[axis];
      }
      result.values[i] = values[from];
    }
    return result;
  }

  PlainArray Permuted(const std::vector<int>& axes) const {
    Shape to;
    Shape strides;
    for (const int axis : axes) {
      to.push_back(shape[axis]);
      strides.push_back(detail::RowMajorStrides(shape)[axis]);
    }
    return Strided(to, strides, 0);
  }

  PlainArray Slice(int axis, std::int64_t begin, std::int64_t end) const {
    Shape to = shape;
    to[axis] = end - begin;
    const Shape strides = detail::RowMajorStrides(shape);
    return Strided(to, strides, begin * strides[axis]);
  }
};

// Q8_0 blocks with a scale of 1.
Tensor CountingBlocks(const Shape& shape) {
  std::vector<std::uint8_t> bytes(*detail::StorageBytes(DType::kQ8_0, shape));
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = i % 34 == 0 ? 0x00 : i % 34 == 1 ? 0x3C : i * 7;
  }
  return Tensor::FromBytes(DType::kQ8_0, shape, std::as_bytes(std::span(bytes)));
}

TEST(Views, AgreeWithPyTorch) {
  const Checkpoint torch = Checkpoint::Open(DataPath("core/views.safetensors"));
  const Tensor source = torch.at("source");
  EXPECT_THAT(source.Transposed(), IdenticalTo(torch.at("transposed")));
  EXPECT_THAT(source.Permuted({-1, 0, 1}), IdenticalTo(torch.at("permuted")));
  EXPECT_THAT(source.Slice(1, 1, 4), IdenticalTo(torch.at("sliced")));
  const std::vector<Tensor> parts = source.SplitRows(2, {4, 1, 1});
  EXPECT_THAT(parts, ElementsAre(IdenticalTo(torch.at("q")), IdenticalTo(torch.at("k")),
                                 IdenticalTo(torch.at("v"))));
  EXPECT_THAT(JoinRows(2, parts), IdenticalTo(source));
}

RC_GTEST_PROP(Views, StackInAnyOrder, ()) {
  const auto below = [](std::int64_t end) {
    return *rc::gen::resize(100, rc::gen::inRange<std::int64_t>(0, end));
  };
  const DType dtype =
      *rc::gen::element(DType::kF8_E5M2, DType::kBF16, DType::kF32, DType::kF64, DType::kQ8_0);
  Shape shape(1 + below(3));
  for (std::int64_t& extent : shape) extent = 1 + below(20);
  if (dtype == DType::kQ8_0) shape.back() = 32 * (1 + below(3));
  Tensor tensor = dtype == DType::kQ8_0 ? CountingBlocks(shape) : Gaussian(shape, 1, dtype, 1);
  PlainArray plain = {shape, Values(tensor)};

  for (int step = 0; step < 4; ++step) {
    const auto axis = static_cast<int>(below(std::ssize(plain.shape)));
    std::vector<int> axes(plain.shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::shuffle(axes.begin(), axes.end(), std::mt19937(below(1000)));
    const std::int64_t begin = below(plain.shape[axis] / 2 + 1);
    const std::int64_t end = std::max(begin, plain.shape[axis] - below(3));
    if (const std::int64_t view = below(4); view == 0) {
      tensor = tensor.Permuted(axes);
      plain = plain.Permuted(axes);
    } else if (view == 1) {
      tensor = tensor.Slice(axis, begin, end);
      plain = plain.Slice(axis, begin, end);
    } else if (view == 2) {
      std::reverse(plain.shape.begin(), plain.shape.end());
      tensor = tensor.Reshaped(plain.shape);
    } else {
      tensor = 2 * tensor - tensor;
    }
  }
  RC_ASSERT(tensor.shape() == plain.shape);
  RC_ASSERT(ScannedValues(tensor) == plain.values);
  const std::int64_t first = below(tensor.size() + 1);
  std::vector<double> part(below(tensor.size() - first + 1));
  tensor.Read(first, part);
  RC_ASSERT(std::equal(part.begin(), part.end(), plain.values.begin() + first));
}

TEST(Views, TransposeMatricesOfSeveralBands) {
  constexpr std::int64_t kRows = 1531;
  constexpr std::int64_t kColumns = 1493;
  std::vector<float> counting(kRows * kColumns);
  std::iota(counting.begin(), counting.end(), 0.0F);
  const Tensor transposed = Tensor::From({kRows, kColumns}, counting).Transposed();
  const std::vector<double> values = ScannedValues(transposed);
  std::int64_t wrong = 0;
  for (std::int64_t i = 0; i < kRows * kColumns; ++i) {
    wrong += values[i] == counting[i % kRows * kColumns + i / kRows] ? 0 : 1;
  }
  EXPECT_EQ(wrong, 0);

  std::vector<double> row(kRows);
  for (std::int64_t i = 0; i < kColumns; ++i) {
    transposed.Read(i * kRows, row);
    ASSERT_EQ(row.back(), (kRows - 1) * kColumns + i);
  }
}

TEST(Views, KeepQuantisedBlocksUnlessTheyCutThem) {
  const Tensor blocks = CountingBlocks({4, 64});
  EXPECT_EQ(blocks.Slice(0, 1, 3).dtype(), DType::kQ8_0);
  EXPECT_EQ(blocks.Slice(1, 32, 64).dtype(), DType::kQ8_0);
  EXPECT_THAT(JoinRows(2, blocks.SplitRows(2, {1, 1})), IdenticalTo(blocks));
  EXPECT_EQ(blocks.Slice(1, 1, 64).dtype(), DType::kF32);
  EXPECT_EQ(blocks.Transposed().dtype(), DType::kF32);
}

TEST(Views, NeverHideScalesInAJoin) {
  const Tensor blocks = CountingBlocks({1, 32});
  const Tensor broken = Tensor::FromBytes(DType::kQ8_0, {1, 32}, std::vector(34, std::byte{0xFF}));
  const Tensor plain = Gaussian({1, 32}, 1);
  EXPECT_THAT(JoinRows(1, {blocks, plain, CountingBlocks({1, 32})}), ScalesFinite());
  for (const Tensor& joined : {JoinRows(1, {plain, broken}), JoinRows(1, {blocks, plain, broken}),
                               JoinRows(1, {broken, plain, blocks}).Transposed().InMemory()}) {
    EXPECT_THAT(Rejection(joined, ScalesFinite()), ::testing::HasSubstr("1 of 1 non-finite"));
  }
}

TEST(Views, MoveComplexElementsWhole) {
  const std::vector<std::complex<float>> values = {{1, 2}, {3, 4}, {5, 6}, {7, 8}};
  const Tensor tensor = Tensor::FromBytes(DType::kC64, {2, 2}, std::as_bytes(std::span(values)));
  EXPECT_EQ(tensor.size(), 8);
  EXPECT_THAT(Values(tensor.Transposed()), ElementsAre(1, 2, 5, 6, 3, 4, 7, 8));
  EXPECT_THAT([&] { tensor.Cast(DType::kF32); }, ThrowsWith<UsageError>("imaginary"));
}

TEST(Views, JoinPartsOfDifferentDTypesInDouble) {
  const Tensor joined =
      JoinRows(1, {Tensor::From({1, 2}, std::array{1, 2}), Tensor({1, 2}, {0.5, 4})});
  EXPECT_THAT(joined, IdenticalTo(Tensor({2, 2}, {1, 2, 0.5, 4})));
}

TEST(Views, RefuseWhatDoesNotFit) {
  const Tensor t = Gaussian({6, 4}, 1);
  EXPECT_THAT([&] { t.Reshaped({5, 5}); }, ThrowsWith<UsageError>("[5,5]", "24 elements"));
  EXPECT_THROW(t.Reshaped({-1, -1}), UsageError);
  EXPECT_THROW(t.Reshaped({-1, 5}), UsageError);
  EXPECT_THAT([&] { t.Permuted({0, 0}); }, ThrowsWith<UsageError>("each axis once"));
  EXPECT_THAT([&] { t.Slice(2, 0, 1); }, ThrowsWith<UsageError>("no axis 2"));
  EXPECT_THAT([&] { t.Slice(1, 2, 5); }, ThrowsWith<UsageError>("from 0 to 4"));
  EXPECT_THAT([&] { t.SplitRows(2, {1, 1}); }, ThrowsWith<UsageError>("6 rows"));
  EXPECT_THROW(t.Reshaped({-1}).Transposed(), UsageError);
  EXPECT_THROW(JoinRows(1, {t, t.Transposed()}), UsageError);
  EXPECT_THROW(JoinRows(4, {t}), UsageError);
  EXPECT_THAT([&] { t - t.Transposed(); }, ThrowsWith<UsageError>("[6,4]", "[4,6]"));
  EXPECT_THAT([&] { MatMul(t, t); }, ThrowsWith<UsageError>("[m,k] and [k,n]"));
  EXPECT_THROW(t.Cast(DType::kI32), UsageError);
  EXPECT_THROW(t.item(), UsageError);
  std::vector<double> out(5);
  EXPECT_THROW(t.Read(20, out), UsageError);
  EXPECT_THROW(t.Read(-1, out), UsageError);
}

TEST(Tensors, CheckWhatTheyAreMadeFrom) {
  EXPECT_THAT([] { Tensor({2, 2}, {1, 2, 3}); }, ThrowsWith<UsageError>("takes 4 values, not 3"));
  EXPECT_THROW(Tensor({-1}, {}), UsageError);
  EXPECT_THAT(
      [] {
        Tensor::FromBytes(DType::kQ8_0, {32, 1}, std::vector<std::byte>(34));
      },
      ThrowsWith<UsageError>("whole blocks of 32"));
  EXPECT_THAT([] { Tensor().shape(); }, ThrowsWith<UsageError>("never given a value"));
  EXPECT_EQ(Tensor::From({2}, std::vector<bool>{true, false}).dtype(), DType::kBOOL);
  EXPECT_EQ(Tensor::From({}, std::array<std::uint16_t, 1>{9}).dtype(), DType::kU16);
  EXPECT_EQ(Tensor::From({}, std::array{-3}).item(), -3);
  EXPECT_EQ(ParseDType("iq4_xs"), DType::kIQ4_XS);
  EXPECT_THROW(ParseDType("float"), UsageError);
}

TEST(Casts, RoundAsPyTorchDoes) {
  const Checkpoint torch = Checkpoint::Open(DataPath("core/casts.safetensors"));
  ForEachSimdTarget([&] {
    for (const std::string& name : torch.Under("wide.").names()) {
      SCOPED_TRACE(name);
      const Tensor wide = torch.at("wide." + name);
      const Tensor narrow = torch.at("narrow." + name);
      EXPECT_THAT(wide.Cast(ParseDType(name)), IdenticalTo(narrow));
      EXPECT_THAT(narrow, CastEqualTo(wide));
      EXPECT_THAT(wide, CastEqualTo(narrow));
    }
  });
}

TEST(Casts, OverflowAsEachTypeAllows) {
  const Tensor huge({4}, {1e300, -1e300, 65519, 65520});
  EXPECT_THAT(Values(huge.Cast(DType::kF16)), ElementsAre(INFINITY, -INFINITY, 65504, INFINITY));
  EXPECT_THAT(Values(huge.Cast(DType::kF8_E4M3)), ::testing::Each(::testing::IsNan()));
  EXPECT_THAT(Values(huge.Cast(DType::kF4)), ElementsAre(6, -6, 6, 6));
  EXPECT_THAT(Values(huge.Cast(DType::kF6_E3M2)), ElementsAre(28, -28, 28, 28));
}

TEST(Decoders, GiveEveryHalfPatternOnEveryTarget) {
  std::vector<std::uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    const Tensor all = Tensor::FromBytes(dtype, {1 << 16}, std::as_bytes(std::span(patterns)));
    ForEachSimdTarget([&] {
      const std::vector<double> values = Values(all);
      for (const std::uint16_t bits : patterns) {
        const double exact = detail::FloatOfBits(dtype, bits);
        ASSERT_TRUE(values[bits] == exact || (std::isnan(exact) && std::isnan(values[bits])))
            << bits;
      }
    });
  }
}

TEST(MatMul, GivesTheSameBitsAsThePlainLoops) {
  for (const auto& [m, k, n] :
       std::vector<std::array<int, 3>>{{5, 0, 3}, {700, 3, 451}, {2, 600, 1024}}) {
    const Tensor left = Gaussian({m, k}, 1);
    const Tensor right = Gaussian({k, n}, 2, DType::kBF16);
    const std::vector<double> a = Values(left);
    const std::vector<double> b = Values(right);
    std::vector<double> product(m * n);
    for (int i = 0; i < m * n; ++i) {
      for (int j = 0; j < k; ++j) product[i] += a[i / n * k + j] * b[j * n + i % n];
    }
    ForEachSimdTarget([&] { EXPECT_TRUE(ScannedValues(MatMul(left, right)) == product); });
    EXPECT_EQ(MatMul(left, right).Slice(0, m - 1, m).Slice(1, 1, 2).item(),
              product[(m - 1) * n + 1]);
  }
}

}  // namespace
}  // namespace ckptest::test
