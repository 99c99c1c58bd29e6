// What to ask of a quantised model before publishing it.
#include <ckptest/ckptest.h>

#include <string>

namespace {

using namespace ckptest;
using ::testing::Not;

class Release : public ArtifactTest {
 protected:
  Release() : ArtifactTest({"model.gguf", "source"}) {}

  Checkpoint gguf() const { return Open("model.gguf"); }
  Checkpoint source() const { return Open("source"); }
};

// The same weights by name, each within the error of its own type, and the same settings.
TEST_F(Release, IsStillTheSameModel) { EXPECT_THAT(gguf(), IsFaithfulTo(source())); }

// A fine-tune may lie closer to its base than 4 bits can show. The codes still tell them apart.
TEST_F(Release, WasQuantisedFromTheseWeights) { EXPECT_THAT(gguf(), IsRoundedFrom(source())); }

// These need no source, so whoever downloads the file can run them too.
TEST_F(Release, IsSoundByItself) {
  EXPECT_THAT(gguf(), InOnePass({IsIntact(), LooksHealthy(), AgreesWithItsConfig()}));
}

// A contract is worth what it rejects. One tolerance that allowed 4 bits would let both through.
TEST_F(Release, ANormThatIsSlightlyOffWouldBeNoticed) {
  const std::string name = "output_norm.weight";
  const Checkpoint spoilt = gguf().With(name, (1.02 * gguf().at(name)).Cast(DType::kF32));
  EXPECT_THAT(spoilt, Not(IsFaithfulTo(source())));
}

TEST_F(Release, AFineTuneWouldNotPassForItsBase) {
  const std::string name = "model.layers.0.mlp.up_proj.weight";
  const Tensor base = source().at(name);
  const Tensor tuned = base + 0.03 * source().at("model.layers.0.mlp.gate_proj.weight");
  EXPECT_THAT(gguf(), Not(IsRoundedFrom(source().With(name, tuned.Cast(base.dtype())))));
}

}  // namespace
