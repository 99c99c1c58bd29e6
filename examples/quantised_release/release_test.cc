// What to ask of a quantised model before publishing it.
#include <ckptest/ckptest.h>

#include <string>

namespace {

using namespace ckptest;
using ::testing::Not;

// A release mixes types, and one limit for all would be far too loose for the finer ones. These are
// the figures of docs/tolerances.md, with some room.
Tolerance ByType(const std::string& name, const Tensor& actual) {
  switch (actual.dtype()) {
    case DType::kF32:
    case DType::kF16:
    case DType::kBF16:
      return {.relerr = 1e-3};
    case DType::kQ8_0:
      return {.relerr = 0.01};
    case DType::kQ6_K:
      return {.relerr = 0.03};
    case DType::kQ5_0:
    case DType::kQ5_1:
    case DType::kQ5_K:
      return {.relerr = 0.07};
    case DType::kQ4_0:
    case DType::kQ4_1:
    case DType::kQ4_K:
    case DType::kIQ4_NL:
    case DType::kIQ4_XS:
      return {.relerr = 0.14};
    default:
      throw UsageError("no tolerance has been chosen for the type of " + name);
  }
}

class Release : public ArtifactTest {
 protected:
  Release() : ArtifactTest({"model.gguf", "source"}) {}

  Checkpoint gguf() const { return Open("model.gguf"); }
  Checkpoint source() const { return Open("source"); }
};

// These two need no source, so whoever downloads the file can run them too.
TEST_F(Release, ScalesAreFinite) { EXPECT_THAT(gguf(), ScalesFinite()); }
TEST_F(Release, ScalesAreOfAPlausibleSize) { EXPECT_THAT(gguf(), ScalesWithin(1e-8, 10)); }

TEST_F(Release, IsStillTheSameModel) {
  EXPECT_THAT(InHuggingFaceLayout(gguf()), CheckpointNear(source(), ByType));
}

TEST_F(Release, NormsAreNotRounded) {
  EXPECT_THAT(InHuggingFaceLayout(gguf()).Select("*norm.weight"),
              CastEqualTo(source().Select("*norm.weight")));
}

// A contract is worth what it rejects.
TEST_F(Release, ALostScaleFactorWouldBeNoticed) {
  const std::string name = "model.layers.0.mlp.up_proj.weight";
  EXPECT_THAT(InHuggingFaceLayout(gguf()),
              Not(CheckpointNear(source().With(name, 1.25 * source().at(name)), ByType)));
}

}  // namespace
