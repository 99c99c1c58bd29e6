#include "report.h"

#include <algorithm>
#include <map>

namespace audit {
namespace {

using ckptest::JsonAt;
using nlohmann::json;
using ::testing::AllOf;
using ::testing::ExplainMatchResult;
using ::testing::Ge;
using ::testing::Le;
using ::testing::Not;
using ::testing::SizeIs;

constexpr int kSamples = 5;
constexpr double kErrorLimit = 1e-5;

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values.at((values.size() - 1) / 2) + values.at(values.size() / 2)) / 2;
}

JsonMatcher HasFigure(const std::string& pointer, double recomputed) {
  return JsonAt<double>(pointer, ::testing::DoubleNear(recomputed, 1e-9 * recomputed));
}

JsonMatcher HasTheControls() {
  return AllOf(JsonAt<std::string>("/clock", "monotonic"), JsonAt<int>("/threads", 4),
               JsonAt<int>("/lanes", 8));
}

JsonMatcher ChecksEveryValue(std::int64_t values) {
  return AllOf(JsonAt<std::int64_t>("/values", values), JsonAt<double>("/atol", kErrorLimit),
               JsonAt<double>("/rtol", kErrorLimit));
}

// Names the first part that fails, which is shorter than printing the whole.
bool PartMatches(const json& whole, const std::string& pointer, const JsonMatcher& matcher,
                 ::testing::MatchResultListener* listener) {
  const JsonMatcher at_pointer = JsonAt(pointer, matcher);
  return at_pointer.Matches(whole) || at_pointer.MatchAndExplain(whole, listener);
}

MATCHER_P(HasTrueMedianOf, metric, "has positive samples of " + metric + ", and their median") {
  const auto positive = AllOf(SizeIs(kSamples), ::testing::Each(::testing::Gt(0)));
  const JsonMatcher sampled = JsonAt<std::vector<double>>("/" + metric, positive);
  if (!sampled.Matches(arg)) return sampled.MatchAndExplain(arg, result_listener);
  const double median = Median(arg.at(metric).template get<std::vector<double>>());
  return ExplainMatchResult(HasFigure("/" + metric + "_median", median), arg, result_listener);
}

JsonMatcher IsSoundResult(const json& shape, std::int64_t values) {
  return AllOf(HasTheControls(), JsonAt<std::string>("/backend", "cpu"),
               JsonAt<std::string>("/precision", "fp32"), JsonAt<bool>("/fast_math", false),
               JsonAt<std::string>("/reduction", "tree"), JsonAt("/shape", ::testing::Eq(shape)),
               JsonAt<int>("/repetitions", AllOf(Ge(1), Le(100'000))),
               JsonAt<double>("/compile_ms", ::testing::Gt(0)),
               JsonAt("/self_check", IsCompleteSelfCheck(values)),
               HasTrueMedianOf(std::string("throughput_us")),
               HasTrueMedianOf(std::string("latency_us")));
}

JsonMatcher IsSoundTimedRun(const json& shape, const json& inputs) {
  const std::int64_t values = shape.at(0).get<std::int64_t>() * shape.at(1).get<std::int64_t>();
  const ::testing::Matcher<const std::string&> is_digest = ::testing::MatchesRegex("[0-9a-f]{64}");
  return AllOf(JsonAt<int>("/exit_code", 0), JsonAt("/inputs_sha256", ::testing::Eq(inputs)),
               JsonAt<std::vector<std::string>>("/inputs_sha256",
                                                ::testing::ElementsAre(is_digest, is_digest)),
               JsonAt<std::string>("/output_sha256", is_digest),
               JsonAt("/oracle", ChecksEveryValue(values)),
               JsonAt<double>("/oracle/max_abs_error", AllOf(Ge(0), Le(kErrorLimit))),
               JsonAt("/result", IsSoundResult(shape, values)));
}

MATCHER(EveryRunIsSound, "has only runs that are complete and checked, or record a failure") {
  const json& report = arg;
  std::map<std::string, json> first_inputs;  // Every round of a workload has the same.
  for (std::size_t i = 0; i < report.at("runs").size(); ++i) {
    const json& run = report.at("runs").at(i);
    const auto workload = run.at("workload").get<std::string>();
    JsonMatcher sound = AllOf(JsonAt<int>("/exit_code", Not(0)), Not(JsonAt("/result")));
    if (!run.contains("error")) {
      const json& inputs = first_inputs.emplace(workload, run.at("inputs_sha256")).first->second;
      sound = IsSoundTimedRun(report.at("workloads").at(workload), inputs);
    }
    if (!PartMatches(report, "/runs/" + std::to_string(i), sound, result_listener)) return false;
  }
  return true;
}

// IsFairComparison cannot know of a workload or a last round that was dropped altogether.
MATCHER(CoversItsCohort, "has two runs for each of its workloads and rounds") {
  const json& report = arg;
  const auto rounds = report.at("rounds").get<std::size_t>();
  *result_listener << "which has " << report.at("runs").size() << " runs";
  return report.at("runs").size() == 2 * rounds * report.at("workloads").size();
}

MATCHER(SummariesRecompute, "has the summaries that its samples give") {
  const json& report = arg;
  const json recomputed = json{{"summaries", RecomputedSummaries(report)}}.flatten();
  for (const auto& item : recomputed.items()) {
    // Flattening turns an empty list into null.
    const JsonMatcher agrees = item.value().is_null()
                                   ? JsonMatcher(JsonAt(item.key(), ::testing::IsEmpty()))
                                   : HasFigure(item.key(), item.value().get<double>());
    if (!agrees.Matches(report)) return agrees.MatchAndExplain(report, result_listener);
  }
  const std::size_t stored = report.at("summaries").flatten().size();
  *result_listener << "which stores " << stored << " figures, where " << recomputed.size()
                   << " follow from the samples";
  return stored == recomputed.size();
}

// The median over one variant's timed runs of each metric.
json MediansOf(const std::vector<json>& results) {
  std::map<std::string, std::vector<double>> figures;
  for (const json& result : results) {
    for (const std::string metric : {"throughput_us", "latency_us"}) {
      figures[metric + "_median"].push_back(Median(result.at(metric).get<std::vector<double>>()));
    }
    figures["compile_ms"].push_back(result.at("compile_ms").get<double>());
  }
  json medians;
  for (const auto& [name, values] : figures) medians[name] = Median(values);
  return medians;
}

}  // namespace

std::vector<ckptest::Visit> VisitsOf(const json& report) {
  std::vector<ckptest::Visit> visits;
  for (const json& run : report.at("runs")) {
    ckptest::Visit& visit = visits.emplace_back();
    run.at("workload").get_to(visit.workload);
    run.at("variant").get_to(visit.variant);
    run.at("round").get_to(visit.round);
    if (run.contains("error")) visit.error = run.at("error").get<std::string>();
    if (run.contains("result")) run.at("result").at("throughput_us").get_to(visit.samples);
    if (run.contains("inputs_sha256")) run.at("inputs_sha256").get_to(visit.input_digests);
  }
  return visits;
}

json RecomputedSummaries(const json& report) {
  std::map<std::string, std::map<std::string, std::vector<json>>> results;
  for (const json& run : report.at("runs")) {
    if (!run.contains("result")) continue;
    results[run.at("workload").get<std::string>()][run.at("variant").get<std::string>()].push_back(
        run.at("result"));
  }
  json summaries;
  for (const auto& [workload, pairs] : SummarizePairs(VisitsOf(report), kBaseline, kCandidate)) {
    json& summary = summaries[workload];
    summary["complete_pairs"] = pairs.ratios.size();
    summary["speedups"] = pairs.ratios;
    summary["median_speedup"] = pairs.median_ratio ? json(*pairs.median_ratio) : json();
    summary["variants"] = json::object();
    for (const auto& [variant, timed] : results[workload]) {
      summary["variants"][variant] = MediansOf(timed);
    }
  }
  return summaries;
}

JsonMatcher IsCompleteSelfCheck(std::int64_t values) {
  return AllOf(ChecksEveryValue(values), JsonAt<int>("/passes", 2),
               JsonAt<int>("/guard_values", 16));
}

JsonMatcher FollowsTheProtocol() {
  return JsonAt("/protocol",
                AllOf(HasTheControls(), JsonAt<std::string>("/scope", "whole_call"),
                      JsonAt<bool>("/binaries_unchanged", true), JsonAt<int>("/samples", kSamples),
                      JsonAt<int>("/sample_ms", 20), JsonAt<int>("/warmup_ms", 200)));
}

JsonMatcher RanFairly() {
  return AllOf(
      CoversItsCohort(),
      ::testing::ResultOf("visits", VisitsOf, ckptest::IsFairComparison(kBaseline, kCandidate)));
}

JsonMatcher HasSoundRuns() { return EveryRunIsSound(); }

JsonMatcher HasTrueSummaries() { return SummariesRecompute(); }

JsonMatcher IsSoundReport() {
  return AllOf(FollowsTheProtocol(), RanFairly(), HasSoundRuns(), HasTrueSummaries());
}

}  // namespace audit
