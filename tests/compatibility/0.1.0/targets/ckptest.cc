// ckptest::ckptest is the core, the matchers and the fixtures.
#include <ckptest/ckptest.h>

namespace {

using namespace ckptest;

class Release : public ArtifactTest {
 protected:
  Release() : ArtifactTest({"llama.safetensors", "llama.gguf"}) {}
};

TEST_F(Release, IsJudgedBothWays) {
  const Checkpoint source = Open("llama.safetensors");
  const Checkpoint quantised = InHuggingFaceLayout(Open("llama.gguf"));
  EXPECT_THAT(quantised, CheckpointNear(source, {.relerr = 0.01}));
  EXPECT_THAT(quantised, ::testing::Not(CheckpointNear(source, {.relerr = 0.001})));
  EXPECT_THAT(source, MatchesLock(Lock::Of(source)));
  EXPECT_THROW(Open("absent"), ArtifactError);
}

}  // namespace
