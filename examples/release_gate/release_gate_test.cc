// The tests that a model must pass before it is published. The release is two files, the weights
// and a quantised copy, and the repository keeps only a lock of the weights that were evaluated:
//
//   ckptest lock model.safetensors -o model.lock.json
#include <ckptest/ckptest.h>

namespace {

using namespace ckptest;

class Release : public ArtifactTest {
 protected:
  Release() : ArtifactTest({"model.safetensors", "model.Q8_0.gguf"}) {}

  Checkpoint Weights() const { return Open("model.safetensors"); }
  Checkpoint Quantised() const { return InHuggingFaceLayout(Open("model.Q8_0.gguf")); }
  Lock Evaluated() const { return Lock::Open(Resolve("model.lock.json")); }

  // Q8_0 costs a relerr of about 0.006. The bound leaves room for the error of an estimate.
  CheckpointMatcher IsFaithful() const { return NearLock(Evaluated(), {.relerr = 0.01}); }
};

TEST_F(Release, HasEveryTensor) {
  EXPECT_THAT(Weights(), MatchesSchema(Evaluated()));
  EXPECT_THAT(Quantised(), MatchesSchema(Evaluated()));
}

TEST_F(Release, IsUndamaged) {
  EXPECT_THAT(Weights(), InOnePass({IsIntact(), LooksHealthy()}));
  EXPECT_THAT(Quantised(), InOnePass({IsIntact(), LooksHealthy()}));
}

TEST_F(Release, TheQuantisedCopyIsFaithful) { EXPECT_THAT(Quantised(), IsFaithful()); }

// A gate that lets everything through is worse than none.
TEST_F(Release, TheContractsCanFail) {
  EXPECT_TRUE(RejectsMutations(Weights(), MatchesLock(Evaluated()), CommonFaults()));
  EXPECT_TRUE(RejectsMutations(Quantised(), IsFaithful(), CommonFaults()));
}

// One contract as several cases of about equal bytes, which `ctest -j` spreads over cores, and
// GTEST_TOTAL_SHARDS over machines. Each case reads only its own part.
constexpr int kParts = 4;

class ReleasePart : public Release, public ::testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Split, ReleasePart, ::testing::Range(0, kParts));

TEST_P(ReleasePart, IsWhatWasEvaluated) {
  const Lock lock = Evaluated();
  const Part part = Partition(lock, kParts).at(GetParam());
  EXPECT_THAT(part.Of(Weights()), MatchesLock(part.Of(lock))) << part;
}

}  // namespace
