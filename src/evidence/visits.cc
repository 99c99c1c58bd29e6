#include "evidence/visits.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ostream>
#include <set>

#include "ckptest/error.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

double MedianOfSamples(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return std::midpoint(samples[(samples.size() - 1) / 2], samples[samples.size() / 2]);
}

// The median time of one variant in one round, if it was timed.
std::optional<double> MedianTime(const std::vector<const Visit*>& visits) {
  if (visits.empty()) return std::nullopt;
  const Visit& visit = *visits.front();
  if (visits.size() > 1) {
    throw UsageError(Cat("SummarizePairs: ", VisitText(visit), ": there are ", visits.size(),
                         " such visits, and a pair has room for one"));
  }
  if (visit.error || visit.samples.empty()) return std::nullopt;
  if (const auto bad = FindBadSample(visit)) {
    throw UsageError(Cat("SummarizePairs: ", VisitText(visit), ": ", *bad));
  }
  return MedianOfSamples(visit.samples);
}

[[noreturn]] void ThrowNoVisits(const std::set<std::string>& others, const VariantNames& variants) {
  if (others.empty()) throw UsageError("there are no visits to compare");
  throw UsageError(Cat("there are no visits of ", Quoted(variants[0]), " or ", Quoted(variants[1]),
                       "; the variants are ",
                       NamesText(std::vector<std::string>(others.begin(), others.end()))));
}

}  // namespace

void ValidateVariants(const VariantNames& variants) {
  if (variants[0] == variants[1]) {
    throw UsageError(Cat("the baseline and the candidate are both ", Quoted(variants[0])));
  }
}

std::map<std::string, PairsByRound> PairVisits(const std::vector<Visit>& visits,
                                               const VariantNames& variants) {
  ValidateVariants(variants);
  std::map<std::string, PairsByRound> workloads;
  std::set<std::string> others;
  bool any = false;
  for (const Visit& visit : visits) {
    VisitPair& pair = workloads[visit.workload][visit.round];
    if (visit.variant == variants[0] || visit.variant == variants[1]) {
      pair[visit.variant == variants[0] ? 0 : 1].push_back(&visit);
      any = true;
    } else {
      others.insert(visit.variant);
    }
  }
  if (!any) ThrowNoVisits(others, variants);
  return workloads;
}

std::optional<std::string> FindBadSample(const Visit& visit) {
  for (std::size_t i = 0; i < visit.samples.size(); ++i) {
    const double sample = visit.samples[i];
    if (std::isfinite(sample) && sample > 0) continue;
    return Cat("samples[", i, "] is ", Figure(sample), ", and a time is positive and finite");
  }
  return std::nullopt;
}

std::string VisitText(const Visit& visit) {
  return Cat(NameText(visit.workload), ", round ", visit.round, ", ", NameText(visit.variant));
}

}  // namespace detail

std::ostream& operator<<(std::ostream& out, const Visit& visit) {
  return out << '(' << detail::VisitText(visit) << ')';
}

std::map<std::string, PairedSummary> SummarizePairs(const std::vector<Visit>& visits,
                                                    std::string_view baseline,
                                                    std::string_view candidate) {
  std::map<std::string, PairedSummary> summaries;
  for (const auto& [workload, rounds] : detail::PairVisits(visits, {baseline, candidate})) {
    PairedSummary& summary = summaries[workload];
    for (const auto& [round, pair] : rounds) {
      const std::optional<double> baseline_time = detail::MedianTime(pair[0]);
      const std::optional<double> candidate_time = detail::MedianTime(pair[1]);
      if (baseline_time && candidate_time) {
        summary.ratios.push_back(*baseline_time / *candidate_time);
      }
    }
    if (!summary.ratios.empty()) summary.median_ratio = detail::MedianOfSamples(summary.ratios);
  }
  return summaries;
}

}  // namespace ckptest
