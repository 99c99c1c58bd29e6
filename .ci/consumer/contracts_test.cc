#include <ckptest/ckptest.h>

namespace {

using namespace ckptest;

class Release : public ArtifactTest {
 protected:
  Release() : ArtifactTest({"core/base.safetensors", "core/tuned.safetensors"}) {}
};

TEST_F(Release, IsJudgedBothWays) {
  const Checkpoint base = Open("core/base.safetensors");
  const Checkpoint tuned = Open("core/tuned.safetensors");
  EXPECT_THAT(tuned, CheckpointNear(base, {.relerr = 3}));
  EXPECT_THAT(tuned, ::testing::Not(CheckpointNear(base, {.relerr = 0.05})));
  EXPECT_THAT(base, MatchesLock(Lock::Of(base)));
  EXPECT_THROW(Open("absent"), ArtifactError);
}

}  // namespace
