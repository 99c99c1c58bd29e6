// A wrong diagnosis is worse than none, and looking for one must cost little.
#include <rapidcheck.h>

#include "ckptest/matchers/comparison.h"
#include "diagnosis/diagnose.h"
#include "io/file.h"
#include "measure/comparison.h"
#include "support/diagnosing.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

void ExpectNoCause(const Tensor& actual, const Tensor& reference, const char* change) {
  EXPECT_THAT(DiagnosePair(actual, reference), Blames(Cause::kUnknown))
      << change << " in " << reference;
}

TEST(NoCause, ForNoiseAndTraining) {
  for (std::uint64_t seed = 0; seed < 120; seed += 10) {
    SCOPED_TRACE(seed);
    for (const Shape& shape : {Shape{96, 64}, {32, 32}, {384}, {4, 24, 32}}) {
      for (const Tensor& weights : {Gaussian(shape, seed), HeavyTailed(shape, seed)}) {
        const Tensor noise = Gaussian(shape, seed + 1);
        ExpectNoCause(weights + 1e-3 * noise, weights, "faint noise");
        ExpectNoCause(weights + 0.3 * noise, weights, "fine-tuning");
        ExpectNoCause(weights + 0.01 * HeavyTailed(shape, seed + 2), weights, "uneven tuning");
        ExpectNoCause(noise, weights, "retraining");
        ExpectNoCause(AsQ4_0(weights), weights, "4-bit quantisation");
        ExpectNoCause(weights.Cast(DType::kF8_E4M3), weights, "8-bit floats");
      }
    }
  }
}

TEST(NoCause, ForNoiseAmongValuesNearATypesLimits) {
  for (std::uint64_t seed = 0; seed < 90; seed += 3) {
    SCOPED_TRACE(seed);
    for (const double sigma : {2.5, 50.0, 150.0, 15000.0}) {
      const Shape shape = {seed % 2 == 0 ? 1 : 16, 32};
      const Tensor weights = Gaussian(shape, seed, DType::kF32, sigma);
      const Tensor noise = Gaussian(shape, seed + 1, DType::kF32, sigma);
      ExpectNoCause((weights + 0.3 * noise).Cast(DType::kBF16), weights, "fine-tuning");
      ExpectNoCause(noise.Cast(DType::kF8_E5M2), weights, "retraining");
      ExpectNoCause(AsQ4_0(weights), weights, "4-bit quantisation");
    }
  }
}

TEST(NoCause, WhenAValueOnlyHappensToBeAtALimit) {
  const auto is_not_clamped = ::testing::Not(Blames(Cause::kClamped));
  EXPECT_THAT(DiagnosePair(Tensor({}, {255}), Tensor({}, {300})), is_not_clamped);
  const Tensor weights = Spliced(Gaussian({320, 256}, 1), 9, {1000});
  EXPECT_THAT(DiagnosePair(Spliced(weights, 9, {6}), weights), is_not_clamped);
  const Tensor cut = Spliced(weights, 9, {448});
  EXPECT_THAT(DiagnosePair(cut + 200 * Gaussian({320, 256}, 2), weights), is_not_clamped);
  EXPECT_THAT(DiagnosePair(Spliced(cut, 5000, std::vector(8, 400.0)), weights), is_not_clamped);
  const Tensor rectified = weights.Map([](double value) { return std::max(value, 0.0); });
  EXPECT_THAT(DiagnosePair(rectified, weights), is_not_clamped);
}

TEST(NoCause, ForALowRankMerge) {
  for (std::uint64_t seed = 0; seed < 30; seed += 3) {
    const Tensor weights = Gaussian({96, 64}, seed);
    for (const std::int64_t rank : {1, 4}) {
      const Tensor update = MatMul(Gaussian({96, rank}, seed + 1), Gaussian({rank, 64}, seed + 2));
      for (const double alpha : {0.1, 5.0, 100.0}) {
        ExpectNoCause(weights + alpha * update, weights, "a merge");
      }
    }
  }
}

TEST(NoCause, ForNormsThatAreNearlyConstant) {
  for (std::uint64_t seed = 0; seed < 60; seed += 2) {
    SCOPED_TRACE(seed);
    const Tensor norm = Plus(1, Gaussian({256}, seed));
    const Tensor other = Gaussian({256}, seed + 1);
    ExpectNoCause(Plus(1, other), norm, "retraining");
    ExpectNoCause(Plus(1.3, other), norm, "retraining to another level");
    ExpectNoCause(Plus(0.01, norm + 0.15 * other), norm, "drift");
    ExpectNoCause(Plus(0.9, other), Plus(1, 0 * other), "training from ones");
    ExpectNoCause(AsQ4_0(norm), norm, "4-bit quantisation");
  }
}

TEST(NoCause, WhenOnlySomeRowsWereTrained) {
  const Tensor experts = Gaussian({8, 32, 64}, 1);
  const Tensor tuned = experts.Slice(0, 2, 3) + 0.2 * Gaussian({1, 32, 64}, 2);
  ExpectNoCause(Spliced(experts, 2 * 2048, Values(tuned)), experts, "training one expert");
}

TEST(NoCause, InTinyTensorsByChance) {
  EXPECT_TRUE(rc::check([] {
    const Shape shape = {*rc::gen::inRange(1, 5), *rc::gen::inRange(1, 5)};
    const auto seed = *rc::gen::arbitrary<std::uint32_t>();
    std::map<std::string, Tensor> tensors;
    for (int i = 0; i < 20; ++i) tensors[std::to_string(i)] = Gaussian(shape, seed + 1ULL + i);
    const Checkpoint reference(tensors);
    const Checkpoint actual = reference.With("7", Gaussian(shape, seed));
    RC_ASSERT(Diagnose(actual, reference, "7").detail == "");
  }));
}

TEST(NoCause, WhenUndoingItIsNotEnough) {
  const Tensor weights = Gaussian({512, 128}, 1);
  const Tensor other = Gaussian({512, 128}, 2);
  ExpectNoCause(RopePermuted(weights, 64) + 0.7 * other, weights, "cos stays below 0.9");
  ExpectNoCause(Spliced(3 * weights, 40001, {1e3}), weights, "a second fault, outside the sample");
  ExpectNoCause(Spliced(Spliced(weights, 100, {1e30}), 50000, {1e20}), weights, "two sites");
  ExpectNoCause(Spliced(other, 100, {1e6}), weights, "damage in retrained weights");
  ExpectNoCause(other.Transposed(), weights, "another matrix of the transposed shape");
}

TEST(NoCause, WhenThereIsNothingToExplain) {
  const Tensor weights = Gaussian({8, 8}, 1);
  ExpectNoCause(weights, weights, "no change");
  ExpectNoCause(weights.Slice(0, 0, 4), weights, "another size");
  ExpectNoCause(weights.Reshaped({4, 16}), weights, "a reshape");
  ExpectNoCause(Tensor({0}, {}), Tensor({0}, {}), "no values");
  ExpectNoCause(weights, Spliced(weights, 3, {std::nan("")}), "a damaged reference");
}

// What a failing assertion reads, in units of one pass over both tensors.
double PassesToFail(const Tensor& actual, const Tensor& reference) {
  const TempDir dir;
  const Checkpoint pair({{"actual", actual.Cast(DType::kF32)}, {"reference", reference}});
  const Checkpoint file = Checkpoint::Open(dir.Write("pair.safetensors", SafetensorsOf(pair)));
  const std::int64_t before = detail::FileBytesRead();
  Rejection(file.at("actual"), TensorNear(file.at("reference"), {.relerr = 1e-9}));
  return static_cast<double>(detail::FileBytesRead() - before) / (8.0 * reference.size());
}

TEST(DiagnosisCost, IsSmallForNoiseOfAnySize) {
  for (const Shape& shape : {Shape{96, 64}, {384, 256}, {4608}}) {
    const Tensor weights = Gaussian(shape, 1);
    const Tensor noise = Gaussian(shape, 2);
    EXPECT_LT(PassesToFail(weights + 0.01 * noise, weights), 1.05) << weights;
    EXPECT_LT(PassesToFail(weights + 0.5 * noise, weights), 1.16) << weights;
    EXPECT_LT(PassesToFail(noise, weights), 1.16) << weights;
  }
}

TEST(DiagnosisCost, IsThatOfASampleForACause) {
  const Tensor weights = Gaussian({512, 512}, 1);
  for (const Tensor& actual : {weights.Transposed(), RopePermuted(weights, 64), 2 * weights,
                               Spliced(weights, 7777, {1.0})}) {
    EXPECT_LT(PassesToFail(actual, weights), 1.2) << DiagnosePair(actual, weights).detail;
  }
}

TEST(DiagnosisCost, NeedsNoSecondPassOverWhatWasSkippedAsIdentical) {
  const TempDir dir;
  const Tensor weights = Gaussian({1024, 512}, 1);
  const Checkpoint pair({{"actual", Spliced(weights, 300000, {0.5})}, {"reference", weights}});
  const Checkpoint file = Checkpoint::Open(dir.Write("pair.safetensors", SafetensorsOf(pair)));
  const detail::ComparedTensor compared = detail::CompareTensors(
      Checkpoint({{"w", file.at("actual")}}), Checkpoint({{"w", file.at("reference")}}),
      {.skip_identical = true})[0];
  ASSERT_LT(compared.sums.count, weights.size());
  const std::int64_t before = detail::FileBytesRead();
  EXPECT_THAT(detail::DiagnoseSuspect({file.at("actual"), file.at("reference"), compared.sums}),
              Blames(Cause::kLocalDamage, "at [585,480], 1 value"));
  EXPECT_LT(detail::FileBytesRead() - before, weights.size());
}

// Stands in for a compressed member.
class UnseekableBytes final : public detail::ByteSource {
 public:
  explicit UnseekableBytes(detail::Bytes bytes) : bytes_(std::move(bytes)) {}

  std::int64_t size() const override { return bytes_->size(); }
  detail::ReadPattern pattern() const override { return {.sequential = true}; }
  std::unique_ptr<detail::ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(*bytes_);
  }

 private:
  struct Cursor final : detail::ByteCursor {
    explicit Cursor(const ByteSource& source) : inner(source.OpenCursor()) {}
    void Read(std::int64_t offset, std::span<std::byte> out) override {
      EXPECT_GE(offset, position) << "a backward read would inflate everything again";
      position = offset + std::ssize(out);
      inner->Read(offset, out);
    }
    std::unique_ptr<ByteCursor> inner;
    std::int64_t position = 0;
  };

  detail::Bytes bytes_;
};

Tensor Unseekable(const Tensor& tensor) {
  return detail::MakeTensor(
      {tensor.dtype(), tensor.shape(), std::make_shared<UnseekableBytes>(detail::BytesOf(tensor))});
}

TEST(DiagnosisCost, StaysBoundedInCompressedStorage) {
  const Tensor weights = Gaussian({1536, 1536}, 1, DType::kF64);  // More than is within reach.
  const auto diagnose = [&](const Tensor& actual) {
    return DiagnosePair(Unseekable(actual), Unseekable(weights));
  };
  EXPECT_THAT(diagnose(RopePermuted(weights, 96)), Blames(Cause::kRopePermuted, "head size 96"));
  EXPECT_THAT(diagnose(weights.Transposed()), Blames(Cause::kTransposed, "on a sample"));
  EXPECT_THAT(diagnose(Spliced(weights, weights.size() - 9, {4, 5})), Blames(Cause::kLocalDamage));
}

}  // namespace
}  // namespace ckptest::test
