// fixtures.h and ckptest_discover_tests(), mostly by running the program of targets/fixtures.cc.
#include <nlohmann/json.hpp>

#include "support.h"

namespace {

static_assert(CountFromZero(IfAbsent::kFail, IfAbsent::kSkip));
static_assert(std::derived_from<ArtifactTest, ::testing::Test>);
static_assert(std::derived_from<ManifestTest, ::testing::TestWithParam<ManifestEntry>>);
static_assert(AreOfType<std::string>(&ManifestEntry::name, &ManifestEntry::problem,
                                     &ManifestOptions::array, &ManifestOptions::name));
static_assert(AreOfType<Path>(&ManifestEntry::dir));
static_assert(AreOfType<nlohmann::json>(&ManifestEntry::fields));

class Fixtures : public InScratchFolder {
 protected:
  // Of the cases whose names start with `cases`.
  static std::string OutcomeOf(const std::string& cases, const std::string& variables = "") {
    const Finished run =
        Shell(variables + " '" FIXTURES_PROGRAM "' '--gtest_filter=" + cases + "*'");
    return run.code != 0                                       ? "fails"
           : run.out.find("[  SKIPPED ]") != std::string::npos ? "skips"
           : run.out.find("[       OK ]") != std::string::npos ? "passes"
                                                               : "is not there";
  }

  static std::string Ctest(const std::string& variables = "") {
    const Finished run = Shell(variables + " '" CTEST_PROGRAM "' --test-dir '" BUILD_FOLDER
                                           "' --label-regex labelled --tests-regex ^discovered/");
    EXPECT_EQ(run.code, 0) << run.out;
    return run.out;
  }
};

TEST_F(Fixtures, StartAtTheRoot) {
  EXPECT_EQ(OutcomeOf("NeedsNothing."), "passes");
  for (const char* cases : {"Present.", "Models/"}) {
    EXPECT_EQ(OutcomeOf(cases), "fails");
    EXPECT_EQ(OutcomeOf(cases, "CKPTEST_ROOT=data"), "passes");
    EXPECT_EQ(OutcomeOf(cases, "cd data &&"), "passes");
  }
}

TEST_F(Fixtures, FailOrSkipWithoutTheirFiles) {
  for (const std::string kind : {".", "/"}) {
    EXPECT_EQ(OutcomeOf("Required" + kind), "fails");
    EXPECT_EQ(OutcomeOf("Optional" + kind), "skips");
    EXPECT_EQ(OutcomeOf("Required" + kind, "CKPTEST_IF_ABSENT=skip"), "skips");
    EXPECT_EQ(OutcomeOf("Optional" + kind, "CKPTEST_IF_ABSENT=fail"), "fails");
    EXPECT_EQ(OutcomeOf("Optional" + kind, "CKPTEST_IF_ABSENT=other"), "fails");
  }
}

TEST_F(Fixtures, ReadManifests) {
  const ManifestOptions defaults;
  EXPECT_EQ(defaults.array, "/models");
  EXPECT_EQ(defaults.name, "name");
  EXPECT_FALSE(defaults.keep);
  EXPECT_EQ(defaults.if_absent, IfAbsent::kFail);

  const ManifestEntry wide = ManifestEntries({"data/manifest.json"}).at(1);
  EXPECT_TRUE(equivalent(wide.dir, "data"));
  EXPECT_EQ(wide.name, "wide");
  EXPECT_EQ(wide.fields.value("size", 0), 2);
  EXPECT_EQ(wide.problem, "");
  EXPECT_THAT(PrintToString(wide), HasSubstr("wide"));

  const std::vector<ManifestEntry> runs = ManifestEntries(
      {"data/manifest.json"}, {.array = "/runs",
                               .name = "id",
                               .keep = [](const nlohmann::json& run) { return run["id"] != 7; },
                               .if_absent = IfAbsent::kSkip});
  EXPECT_THAT(runs, ElementsAre(::testing::Field(&ManifestEntry::name, "8")));
}

// Users name these cases in filters and in dashboards.
TEST_F(Fixtures, KeepTheNamesOfCases) {
  const auto name_of = [](const Path& manifest) {
    return EntryName({ManifestEntries({manifest}).at(0), 0});
  };
  WriteText("gpu/manifest.json", R"({"models": [{"name": "Llama-3.1"}]})");
  WriteText("gpu/empty.json", R"({"models": []})");
  WriteText("gpu/broken.json", "{");
  EXPECT_EQ(name_of("data/manifest.json"), "data_small");
  EXPECT_EQ(name_of("gpu/manifest.json"), "gpu_Llama_3_1_37d5");
  EXPECT_THAT(name_of("gpu/empty.json"), ::testing::EndsWith("manifest_is_empty"));
  EXPECT_THAT(name_of("gpu/broken.json"), ::testing::EndsWith("manifest_is_broken"));
  EXPECT_THAT(name_of("gpu/absent.json"), ::testing::EndsWith("manifest_is_absent"));
  EXPECT_THAT(ManifestEntries({"gpu/broken.json"}).at(0).problem, Not(IsEmpty()));
}

TEST_F(Fixtures, AreDiscoveredWithEveryOption) {
  EXPECT_THAT(Ctest(), AllOf(HasSubstr("discovered/Present.Opens"), HasSubstr("out of 4")));
  EXPECT_THAT(Ctest("GTEST_TOTAL_SHARDS=1000 GTEST_SHARD_INDEX=0"), HasSubstr("out of 1"));
}

}  // namespace
