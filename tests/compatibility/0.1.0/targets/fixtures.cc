// Cases that pass, skip and fail on purpose. fixtures_test.cc runs them and checks their outcomes.
#include <ckptest/fixtures.h>

namespace {

using namespace ckptest;

class Present : public ArtifactTest {
 protected:
  Present() : ArtifactTest({"llama.gguf"}) {}
  void SetUp() override {
    ArtifactTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    model = Open("llama.gguf");
  }
  Checkpoint model;
};

TEST_F(Present, Opens) {
  EXPECT_TRUE(model.contains("output.weight"));
  EXPECT_TRUE(exists(Resolve("llama.gguf")));
  EXPECT_EQ(Resolve("/absolute"), "/absolute");
  EXPECT_THROW(Open("llama.gguf", {.max_tensors = 1}), ArtifactError);
}

TEST_F(Present, DISABLED_RunsOnlyWithAnExtraArgument) { EXPECT_EQ(model.names().size(), 17U); }

using NeedsNothing = ArtifactTest;
TEST_F(NeedsNothing, Runs) { EXPECT_THROW(Open("absent"), ArtifactError); }

struct Required : ArtifactTest {
  Required() : ArtifactTest({"absent"}) {}
};
TEST_F(Required, IsAbsent) { EXPECT_FALSE(exists(Resolve("absent"))); }

struct Optional : ArtifactTest {
  Optional() : ArtifactTest({"absent"}, IfAbsent::kSkip) {}
};
TEST_F(Optional, IsAbsent) { EXPECT_FALSE(exists(Resolve("absent"))); }

class Entry : public ManifestTest {
  void SetUp() override { ManifestTest::SetUp(); }
};
TEST_P(Entry, IsNamed) { EXPECT_EQ(GetParam().fields.value("name", ""), GetParam().name); }

INSTANTIATE_TEST_SUITE_P(Models, Entry, ::testing::ValuesIn(ManifestEntries({"manifest.json"})),
                         EntryName);
INSTANTIATE_TEST_SUITE_P(Required, Entry, ::testing::ValuesIn(ManifestEntries({"absent.json"})),
                         EntryName);
INSTANTIATE_TEST_SUITE_P(Optional, Entry,
                         ::testing::ValuesIn(ManifestEntries({"absent.json"},
                                                             {.if_absent = IfAbsent::kSkip})),
                         EntryName);

}  // namespace
