// A release claims that its vector kernel is 1.3x faster than the scalar one, with the same
// outputs, and publishes its records. This recomputes the claim from them, and then corrupts a
// report to prove that the checks bite. data/generate.py wrote the bundle; its timings are made up.
#include <ckptest/ckptest.h>

#include <cmath>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "report.h"

namespace audit {
namespace {

using namespace ckptest;
using nlohmann::json;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::Eq;
using ::testing::HasSubstr;
using ::testing::Not;

class Bundle : public ArtifactTest {
 protected:
  Bundle() : ArtifactTest({"bundle", "SHA256SUMS"}) {}

  Path InBundle(const Path& relative) const { return Resolve("bundle") / relative; }
  json ReportOf(const Path& cohort) const { return ReadJson(InBundle(cohort / "report.json")); }
};

TEST_F(Bundle, HoldsThePublishedFilesAndNoOthers) {
  std::map<std::string, std::string> published;
  std::istringstream lines(ReadBytes(Resolve("SHA256SUMS")));
  for (std::string digest, path; lines >> digest >> path;) published[path] = digest;
  EXPECT_THAT(TreeDigests(Resolve("bundle")), ::testing::ContainerEq(published));
}

TEST_F(Bundle, BacksTheClaimedSpeedup) {
  const auto summaries = SummarizePairs(VisitsOf(ReportOf("short_rows")), kBaseline, kCandidate);
  for (const auto& [workload, summary] : summaries) {
    EXPECT_THAT(summary.median_ratio, ::testing::Optional(::testing::Ge(1.3))) << workload;
  }
}

TEST_F(Bundle, ClaimsNothingWhereTheBaselineTimedOut) {
  const auto summaries = SummarizePairs(VisitsOf(ReportOf("long_rows")), kBaseline, kCandidate);
  EXPECT_EQ(summaries.at("rmsnorm_1024x65536").median_ratio, std::nullopt);
}

Mutation<json> Setting(const std::string& pointer, const json& value) {
  return {pointer + " changed", [=](json report) {
            report.at(json::json_pointer(pointer)) = value;
            return report;
          }};
}

TEST_F(Bundle, CorruptedReportsAreRejected) {
  EXPECT_TRUE(RejectsMutations(
      ReportOf("short_rows"), IsSoundReport(),
      {Setting("/protocol/scope", "kernel_only"), Setting("/protocol/binaries_unchanged", false),
       Setting("/runs/0/result/throughput_us/0", std::nan("")), Setting("/runs/0/oracle/values", 1),
       Setting("/runs/1/inputs_sha256/0", std::string(64, 'f')),
       Setting("/summaries/rmsnorm_17x96/median_speedup", 40.0)}));
}

// What was agreed before the benchmark ran, so that no awkward workload can be dropped after it.
struct Cohort {
  std::string name;
  std::map<std::string, Shape> workloads;
  int rounds;
  int failed_runs;
};

void PrintTo(const Cohort& cohort, std::ostream* out) { *out << cohort.name; }

class Report : public Bundle, public ::testing::WithParamInterface<Cohort> {
 protected:
  json report() const { return ReportOf(GetParam().name); }
};

INSTANTIATE_TEST_SUITE_P(
    Cohorts, Report,
    ::testing::Values(
        Cohort{"short_rows", {{"rmsnorm_17x96", {17, 96}}, {"rmsnorm_64x256", {64, 256}}}, 2, 0},
        Cohort{"long_rows", {{"rmsnorm_1024x65536", {1024, 65536}}}, 1, 1}),
    ::testing::PrintToStringParamName());

TEST_P(Report, CoversTheAgreedCohort) {
  EXPECT_THAT(report(), JsonAt("/workloads", Eq(json(GetParam().workloads))));
  EXPECT_THAT(report(), JsonAt<int>("/rounds", GetParam().rounds));
  const auto failed = ::testing::Field("error", &Visit::error, ::testing::Ne(std::nullopt));
  EXPECT_THAT(VisitsOf(report()), ::testing::Contains(failed).Times(GetParam().failed_runs));
}

TEST_P(Report, FollowsTheProtocol) { EXPECT_THAT(report(), FollowsTheProtocol()); }

TEST_P(Report, RanFairly) { EXPECT_THAT(report(), RanFairly()); }

TEST_P(Report, EveryRunWasCheckedAgainstTheOracle) { EXPECT_THAT(report(), HasSoundRuns()); }

TEST_P(Report, SummariesFollowFromTheSamples) {
  EXPECT_THAT(report(), HasTrueSummaries());
  RecordProperty("summaries", RecomputedSummaries(report()).dump());
}

TEST_P(Report, RunsAreThoseOfTheRawFiles) {
  const json runs = report().at("runs");
  for (const json& run : runs) {
    if (run.contains("error")) continue;
    const std::string file = run.at("workload").get<std::string>() + "." + run.at("round").dump() +
                             "." + run.at("variant").get<std::string>() + ".json";
    const json raw = ReadJson(InBundle(GetParam().name) / "raw" / file);
    EXPECT_EQ(json::diff(raw, run.at("result")), json::array()) << file;
  }
}

// The text after `first`, up to `last`.
std::string Between(const std::string& text, const std::string& first, const std::string& last) {
  const std::size_t begin = text.find(first);
  const std::size_t end = text.find(last, begin);
  if (end == std::string::npos) throw UsageError("no region from " + first + " to " + last);
  return text.substr(begin + first.size(), end - begin - first.size());
}

int Occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

class Kernel : public Bundle {
 protected:
  std::string Text(const Path& file) const { return ReadBytes(InBundle("kernel" / file)); }
};

TEST_F(Kernel, IsASmallX86Object) {
  const ObjectFile object = ReadObject(InBundle("kernel/kernel.o.gz"));
  EXPECT_EQ(object.format, "ELF");
  EXPECT_EQ(object.machine, "x86_64");
  EXPECT_EQ(object.section_sizes.at(".text"), 225);
  RecordProperty("text_bytes", std::to_string(object.section_sizes.at(".text")));
}

TEST_F(Kernel, KeepsItsStackFrame) {
  const std::string assembly = Text("kernel.asm.gz");
  EXPECT_EQ(Occurrences(assembly, "\tsubq\t"), 1);
  EXPECT_EQ(Occurrences(assembly, "\tpushq\t"), 0);
  const std::string frame_bytes = Between(assembly, "\tsubq\t$", ", %rsp");
  EXPECT_EQ(frame_bytes, "520");
  RecordProperty("frame_bytes", frame_bytes);
}

TEST_F(Kernel, TheInnerLoopIsTwoLoadsAndTwoFusedMultiplyAdds) {
  const std::string loop = Between(Text("kernel.asm.gz"), "<L1>:\n", "<L0>:\n");
  EXPECT_EQ(Occurrences(loop, "\tvmovups\t"), 2);
  EXPECT_EQ(Occurrences(loop, "\tvfmadd231ps\t"), 2);
  EXPECT_EQ(Occurrences(loop, "\tcmpq\t"), 1);
  EXPECT_EQ(Occurrences(loop, "\n"), 8);
  EXPECT_THAT(loop, AllOf(HasSubstr("addq\t$64, %rdi"), HasSubstr("jl\t <L1>")));
  EXPECT_THAT(loop, Not(HasSubstr("%rsp"))) << "the loop spills";
  RecordProperty("loop_instructions", Occurrences(loop, "\n"));
}

TEST_F(Kernel, TheLoopOfTheIrIsEightLanesWide) {
  const std::string loop = Between(Text("kernel.ll.gz"), "\nfor.body:", "\n}");
  EXPECT_EQ(Occurrences(loop, "load <8 x float>"), 2);
  EXPECT_EQ(Occurrences(loop, "call <8 x float> @llvm.fmuladd"), 2);
}

TEST_F(Kernel, TheHotSpotMovesOutOfTheReduction) {
  const auto is_hottest_in = [](const std::string& symbol) {
    return AllOf(ContainsRegex("^#[^\n]*\n *[0-9.]+%  " + symbol + "\n"), HasSubstr("dispatch"),
                 Not(HasSubstr("dump_assembly")));  // That would be a diagnostic build.
  };
  EXPECT_THAT(Text("scalar.profile.txt"), is_hottest_in("sum_of_squares_scalar"));
  EXPECT_THAT(Text("vector.profile.txt"), is_hottest_in("scale_row"));
}

TEST_F(Kernel, PassedItsOwnCheck) {
  EXPECT_THAT(ReadJson(InBundle("kernel/self_check.json")), IsCompleteSelfCheck(64 * 256));
}

}  // namespace
}  // namespace audit
