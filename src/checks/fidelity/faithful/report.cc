#include "checks/fidelity/faithful/report.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "checks/comparison/pair_text.h"
#include "checks/fidelity/faithful/causes.h"
#include "checks/fidelity/float_rounding.h"
#include "checks/fidelity/wording.h"
#include "models/token_tables.h"
#include "tensor/data.h"
#include "text/findings.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr int kFaithfulLines = 26;
constexpr std::size_t kMostSettingLines = 8;
constexpr int kMostCausesSought = 3;

bool Fails(const ReportedTensor& tensor) { return !tensor.assessment.holds(); }

// Two tensors that were swapped both fail.
Checkpoint FailingTensorsOf(const FaithfulReport& report, Tensor Counterpart::*side) {
  std::map<std::string, CheckpointEntry> by_name;
  for (const ReportedTensor& tensor : report.tensors) {
    if (!Fails(tensor)) continue;
    const auto make = [&report, &tensor, side] { return report.CounterpartOf(tensor).*side; };
    by_name.emplace(tensor.name, CheckpointEntry{tensor.name, {}, make});
  }
  CheckpointData data;
  for (auto& [name, entry] : by_name) data.entries.push_back(std::move(entry));
  return MakeCheckpoint(std::move(data));
}

// A rotation keeps the length of each token's row, and nothing else of it.
std::string RotationLine(const FaithfulReport& report) {
  const auto table = std::ranges::find_if(report.tensors, [](const ReportedTensor& tensor) {
    return IsTokenEmbedding(tensor.name) && Fails(tensor) && std::abs(tensor.assessment.cos) < 0.3;
  });
  if (table == report.tensors.end() || 2 * report.failures() < report.tensors.size()) return "";
  const Counterpart pair = report.CounterpartOf(*table);
  if (pair.subject.shape().size() != 2 || pair.subject.shape()[0] < 16) return "";
  for (std::int64_t row = 0; row < 16; ++row) {
    const PairSums sums =
        MeasurePair(pair.subject.Slice(0, row, row + 1), pair.source.Slice(0, row, row + 1));
    const double change = static_cast<double>(sums.actual_squares / sums.reference_squares) - 1;
    if (!(std::abs(change) < 0.01 + table->assessment.deviation.bound / 4)) return "";
  }
  return Line(
      "likely cause: the weights were rotated, as by QuaRot or SpinQuant, since the embedding's "
      "rows kept only their lengths; a rotation cannot be judged");
}

std::string ListFailingTensors(const FaithfulReport& report, int max_lines) {
  std::vector<const ReportedTensor*> failing;
  std::vector<Finding> findings;
  std::vector<Counterpart> pairs;
  for (const ReportedTensor& tensor : report.tensors) {
    if (!Fails(tensor)) continue;
    if (failing.empty() || failing.back()->entry != tensor.entry) {
      pairs = report.pairing->CounterpartsAt(tensor.entry);
    }
    const Counterpart& pair = pairs.at(tensor.place);
    const std::string alias =
        pair.other_names.empty() ? "" : Cat(" (", NamesText(pair.other_names, 3), ")");
    failing.push_back(&tensor);
    findings.push_back(
        {tensor.name, Cat(EncodedTypeText(pair.subject), alias, ' ', tensor.assessment.offence),
         std::isnan(tensor.assessment.severity) ? HUGE_VAL : tensor.assessment.severity});
  }
  const auto summarise = [&](std::span<const std::size_t> members) {
    const auto relerr = [&](std::size_t i) { return failing[i]->assessment.deviation.relerr; };
    const auto [least, most] = std::ranges::minmax(members, {}, relerr);
    const std::string low = Figure(relerr(least));
    const std::string high = Figure(relerr(most));
    return Cat("relerr ", low, low == high ? "" : " to " + high);
  };
  int sought = 0;
  const auto elaborate = [&](std::size_t i) {
    std::string cause = ++sought <= kMostCausesSought ? FaithfulCauseText(report, *failing[i]) : "";
    return cause.empty() ? std::vector<std::string>() : std::vector{std::move(cause)};
  };
  return ListFindings(findings, {max_lines, summarise, elaborate});
}

// "Q4_K (168), F32 (61)", the most first.
std::string EncodingsText(const FaithfulReport& report) {
  std::map<std::string, std::int64_t> counts;
  for (const ReportedTensor& tensor : report.tensors) ++counts[tensor.encoding];
  std::vector<std::pair<std::string, std::int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& each) { return each.second; });
  std::vector<std::string> parts;
  for (const auto& [encoding, count] : sorted) parts.push_back(Cat(Count(count), ' ', encoding));
  return Join(parts, ", ");
}

std::string ListedLine(std::string_view label, const std::vector<std::string>& items,
                       std::string_view separator) {
  return items.empty() ? "" : Line(Cat(label, ": ", Join(items, separator)));
}

}  // namespace

std::size_t FaithfulReport::failures() const {
  return std::ranges::count_if(tensors, Fails) + (pairing ? pairing->unpaired() : 0);
}

Counterpart FaithfulReport::CounterpartOf(const ReportedTensor& tensor) const {
  Counterpart pair = pairing->CounterpartsAt(tensor.entry).at(tensor.place);
  if (tensor.rescaled_source) pair.source = *tensor.rescaled_source;
  return pair;
}

std::string FaithfulPassText(const FaithfulReport& report) {
  const auto count = std::ssize(report.tensors);
  std::string text = Cat(count == 1 ? "its 1 tensor is" : Cat("all ", Count(count), " tensors are"),
                         " faithful (", EncodingsText(report), ")");
  const auto excess = [](const ReportedTensor& tensor) {
    return tensor.assessment.deviation.bound > UnitRoundoff(DType::kBF16)
               ? tensor.assessment.deviation.excess()
               : 0;
  };
  if (const ReportedTensor& nearest = *std::ranges::max_element(report.tensors, {}, excess);
      excess(nearest) > 0) {
    text += Line(Cat("nearest to its bound: ", NameText(nearest.name), ", with relerr ",
                     Figure(nearest.assessment.deviation.relerr), " of ",
                     Figure(nearest.assessment.deviation.bound)));
  }
  std::vector<std::string> forgiven = report.pairing->Forgiven();
  if (report.folds > 0) {
    forgiven.push_back(Cat(Count(report.folds, "set"),
                           " of factors that cancel, as AWQ and SmoothQuant leave them"));
  }
  if (report.is_compensated)
    forgiven.emplace_back("the larger errors that GPTQ leaves in some weights");
  text += ListedLine("settings that agree", report.settings.compared, ", ") +
          ListedLine("forgiven", forgiven, "; ") +
          ListedLine("not compared", report.settings.not_compared, ", ");
  return report.left_out_of_source.empty()
             ? text
             : text + Line("of the source, " + report.left_out_of_source);
}

// A wrong setting explains wrong tensors more often than the other way round, so it leads.
std::string FaithfulFailureText(const FaithfulReport& report, Voice voice) {
  const std::vector<SettingDifference>& differences = report.settings.differences;
  std::vector<std::string> headline;
  if (!differences.empty()) {
    headline.push_back(Count(std::ssize(differences), "setting differs", "settings differ"));
  }
  if (report.failures() > 0) {
    headline.push_back(
        FailureHeadline(report.failures(), report.tensors.size() + report.pairing->unpaired()));
  }
  std::string text = Join(headline, " and ");
  for (std::size_t i = 0; i < std::min(differences.size(), kMostSettingLines); ++i) {
    text += Line(differences[i].text);
  }
  if (differences.size() > kMostSettingLines) {
    text += Line(Cat("and ", Count(differences.size() - kMostSettingLines), " more settings"));
  }
  if (!report.pairing) return text + Line("no tensor was compared: " + report.why_unpaired);
  if (report.may_be_compensated) {
    text += Line(
        "most weights have more error than rounding gives; if GPTQ made them, keep its recipe.yaml "
        "beside them");
  }
  text += RotationLine(report) + ListMissingAndUnexpected(report.pairing->names(), voice) +
          ListFindings(report.pairing->misshapen(), {.max_lines = 6});
  const auto lines = static_cast<int>(std::ranges::count(text, '\n'));
  return text + ListFailingTensors(report, std::max(kFaithfulLines - lines, 6));
}

std::string FaithfulCauseText(const FaithfulReport& report, const ReportedTensor& tensor) {
  const Counterpart pair = report.CounterpartOf(tensor);
  std::string cause = WrongZeroPointText(pair, report.slack);
  if (cause.empty() && pair.unmerged) {
    Counterpart with_base = {pair.name, {}, pair.subject, *pair.unmerged};
    if (Assess(with_base, {report.slack}).holds())
      cause = "likely cause: the adapter was not merged into it";
  }
  if (cause.empty()) {
    cause = CauseText({pair.subject, pair.source, tensor.assessment.sums,
                       FailingTensorsOf(report, &Counterpart::subject),
                       FailingTensorsOf(report, &Counterpart::source), tensor.name});
  }
  return cause.empty() ? HalfOfFoldText(pair, report.slack) : cause;
}

}  // namespace ckptest::detail
