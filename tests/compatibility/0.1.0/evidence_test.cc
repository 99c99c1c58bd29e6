// json.h, and evidence.h with its two parts.
#include <ckptest/evidence.h>
#include <ckptest/json.h>

#include <cstdint>
#include <optional>
#include <sstream>

#include "support.h"

namespace {

static_assert(AreOfType<std::string>(&ObjectFile::format, &ObjectFile::machine, &Visit::workload,
                                     &Visit::variant));
static_assert(AreOfType<std::map<std::string, std::int64_t>>(&ObjectFile::section_sizes));
static_assert(AreOfType<std::int64_t>(&ReadOptions::max_bytes) && AreOfType<int>(&Visit::round));
static_assert(AreOfType<std::vector<double>>(&Visit::samples, &PairedSummary::ratios));
static_assert(AreOfType<std::vector<std::string>>(&Visit::input_digests));
static_assert(AreOfType<std::optional<std::string>>(&Visit::error));
static_assert(AreOfType<std::optional<double>>(&PairedSummary::median_ratio));
static_assert(ReadOptions().max_bytes == 256 << 20 && AreOfType<NameTheFields>(&ReadOptions::_));

using Evidence = InScratchFolder;

TEST_F(Evidence, JsonIsReadAndMatched) {
  WriteText("config.json", R"({"layers": 2, "eps": 0.5, "name": "a", "sizes": [1, 2], "b": true})");
  const nlohmann::json config = ReadJson("config.json");
  EXPECT_THAT(config, AllOf(JsonAt("/layers"), JsonAt<int>("/layers"), JsonAt<int>("/layers", 2)));
  EXPECT_THAT(config, JsonAt("", JsonAt<double>("/eps", ::testing::Lt(1))));
  EXPECT_THAT(config, AllOf(JsonAt<std::string>("/name", "a"), JsonAt<bool>("/b", true)));
  EXPECT_THAT(config, JsonAt<std::vector<int>>("/sizes", ElementsAre(1, 2)));
  EXPECT_THAT(config, AllOf(Not(JsonAt("/other")), Not(JsonAt<int>("/eps")),
                            Not(JsonAt<int>("/layers", 3))));
  EXPECT_THAT(config, AllOf(JsonAt<float>("/eps", 0.5F), JsonAt<long double>("/eps", 0.5L)));
  std::ostringstream printed;
  nlohmann::PrintTo(config, &printed);
  EXPECT_THAT(printed.str(), HasSubstr("layers"));
  EXPECT_THROW(ReadJson("absent.json"), ArtifactError);

  EXPECT_THAT(Metadata(LlamaGguf()), JsonAt<std::string>("/general.architecture", "llama"));
  EXPECT_THAT(Metadata(LlamaSource()), JsonAt<std::string>("/format", "pt"));
  EXPECT_THROW(Metadata(Single({1})), UsageError);
}

TEST_F(Evidence, FilesAreRead) {
  WriteText("bundle/code/a.txt", "abc");
  EXPECT_EQ(ReadBytes("bundle/code/a.txt"), "abc");
  EXPECT_EQ(ReadBytes(DataFile("macho_arm64.o.gz"), {.max_bytes = 2000}).size(), 1112U);
  EXPECT_THROW(ReadBytes(DataFile("macho_arm64.o.gz"), {.max_bytes = 1000}), ArtifactError);
  EXPECT_EQ(TreeDigests("bundle"),
            (std::map<std::string, std::string>{{"code/a.txt", FileSha256("bundle/code/a.txt")}}));
}

TEST_F(Evidence, ObjectsAreRead) {
  const ObjectFile elf = ReadObject(DataFile("elf_x86_64.o"));
  EXPECT_EQ(elf.format, "ELF");
  EXPECT_EQ(elf.machine, "x86_64");
  EXPECT_EQ(elf.section_sizes.at(".text"), 70);
  const ObjectFile macho = ReadObject(DataFile("macho_arm64.o.gz"), {.max_bytes = 2000});
  EXPECT_EQ(macho.format, "Mach-O");
  EXPECT_EQ(macho.machine, "arm64");
  EXPECT_THROW(ReadObject(DataFile("macho_arm64.o.gz"), {.max_bytes = 1000}), ArtifactError);
  EXPECT_THROW(ReadObject(DataFile("llama.gguf")), ArtifactError);
}

TEST_F(Evidence, VisitsAreSummarisedAndJudged) {
  std::vector<Visit> visits = {{"softmax", "old", 0, {4}, {"digest"}},
                               {"softmax", "new", 0, {2}, {"digest"}},
                               {"softmax", "new", 1, {1}, {"digest"}},
                               {"softmax", "old", 1, {4}, {"digest"}}};
  EXPECT_THAT(visits, IsFairComparison("old", "new"));
  const std::map<std::string, PairedSummary> summaries = SummarizePairs(visits, "old", "new");
  EXPECT_THAT(summaries.at("softmax").ratios, ElementsAre(2, 4));
  EXPECT_EQ(summaries.at("softmax").median_ratio, 3);
  EXPECT_THAT(PrintToString(visits[0]), HasSubstr("softmax"));
  EXPECT_EQ(Visit().round, 0);

  visits[3] = {.workload = "softmax",
               .variant = "old",
               .round = 1,
               .samples = {},
               .input_digests = {"other"},
               .error = "crashed"};
  EXPECT_THAT(visits, Not(IsFairComparison("old", "new")));
  EXPECT_THAT(SummarizePairs(visits, "old", "new").at("softmax").ratios, ElementsAre(2));
  EXPECT_THROW(SummarizePairs(visits, "a", "b"), UsageError);
}

}  // namespace
