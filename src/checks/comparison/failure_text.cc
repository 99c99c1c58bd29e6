#include "checks/comparison/failure_text.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "checks/comparison/pair_text.h"
#include "dtypes/type_text.h"
#include "models/schemes/packed_data.h"
#include "tensor/data.h"
#include "text/findings.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr int kMessageLines = 26;
constexpr int kShortListLines = 6;
constexpr int kMostDiagnoses = 3;

// Nothing, for a tensor that differs by more than rounding.
std::optional<std::string> UnmovedText(const ComparedTensor& tensor) {
  if (tensor.relation == Relation::kIdentical) return "nothing moved: the bytes are identical";
  if (tensor.relation == Relation::kCastEqual) {
    return Cat("nothing moved: it is only a cast of the ", Name(tensor.reference().dtype),
               " reference");
  }
  if (!tensor.rounded_through || tensor.sums.max_abs == 0) return std::nullopt;
  return Cat("nothing moved: it is only the reference, rounded through ",
             Name(*tensor.rounded_through));
}

// What is wrong with a comparable tensor that does not meet the demand.
std::string OffenceText(Demand demand, const ComparedTensor& tensor) {
  if (demand == Demand::kChanged) {
    if (std::optional<std::string> text = UnmovedText(tensor)) return *std::move(text);
  }
  const std::string_view reference_dtype = Name(tensor.reference().dtype);
  if (demand == Demand::kIdentical && tensor.relation == Relation::kCastEqual) {
    return Cat("the dtype is not ", reference_dtype,
               "; it is only a cast, which CastEqualTo accepts");
  }
  const bool dtype_matters =
      tensor.actual().dtype != tensor.reference().dtype && demand != Demand::kNear;
  return Cat(dtype_matters ? Cat("against ", reference_dtype, ": ") : "", DifferenceText(tensor));
}

bool IsWorthDiagnosing(Demand demand, const ComparedTensor& tensor) {
  return demand != Demand::kChanged && !tensor.is_packed() &&
         (demand == Demand::kNear || tensor.relation != Relation::kCastEqual);
}

// The files of `side` that hold the failing tensors, if they hold no other and there are others.
std::vector<std::string> FilesOfExactlyTheFailures(const JudgedComparison& judged,
                                                   const Checkpoint& side) {
  std::map<FilePtr, bool> file_fails;
  for (std::size_t i = 0; i < judged.tensors.size(); ++i) {
    const ComparedTensor& tensor = judged.tensors[i];
    if (!tensor.comparable() || tensor.size() == 0) continue;
    const CheckpointEntry& entry = *DataOf(side).Find(tensor.name);
    if (entry.make || (judged.fails[i] && !UnmovedText(tensor))) return {};
    const std::optional<Origin> origin = DataOf(entry.Resolve()).origin;
    const FilePtr file = origin ? origin->file : nullptr;
    if (!file && judged.fails[i]) return {};
    if (file_fails.try_emplace(file, judged.fails[i]).first->second != judged.fails[i]) return {};
  }
  std::vector<std::string> names;
  for (const auto& [file, fails] : file_fails) {
    if (fails) names.push_back(file->path().filename().string());
  }
  std::ranges::sort(names);
  return names.size() < file_fails.size() ? names : std::vector<std::string>();
}

std::string StaleShardLine(const JudgedComparison& judged) {
  for (const Checkpoint* side : {&judged.actual, &judged.reference}) {
    const std::vector<std::string> files = FilesOfExactlyTheFailures(judged, *side);
    if (files.empty()) continue;
    return Line(Cat("likely cause: the tensors that did not move are exactly those of ",
                    side == &judged.actual ? "" : "the reference's ",
                    files.size() == 1 ? "shard " : "shards ", NamesText(files),
                    ", so the save may have left ", files.size() == 1 ? "it" : "them",
                    " as before"));
  }
  return "";
}

class FailureList {
 public:
  FailureList(const JudgedComparison& judged, Voice voice) : judged_(judged), voice_(voice) {}

  std::string Text() const {
    Offenders misshapen;
    Offenders distant;
    for (std::size_t i = 0; i < judged_.tensors.size(); ++i) {
      const ComparedTensor& tensor = judged_.tensors[i];
      if (tensor.relation == Relation::kShapeMismatch) {
        misshapen.Add(tensor, ShapesText(tensor.actual(), tensor.reference()), 0);
      } else if (tensor.comparable() && judged_.fails[i] && tensor.tolerance().over != Over::kAll) {
        distant.Add(tensor, OffenceLine(tensor), judged_.SeverityOf(tensor));
      }
    }
    const std::vector<Pool>& pools = judged_.pools;
    std::string text = OneSidedSchemeLine(judged_.actual, judged_.reference, voice_) +
                       ListMissingAndUnexpected(judged_.Names(), voice_);
    if (judged_.demand == Demand::kChanged) text += StaleShardLine(judged_);
    const bool is_last = distant.tensors.empty() && pools.empty();
    text += List(misshapen, is_last ? LinesLeft(text) : kShortListLines);
    if (!pools.empty()) text += PoolText(pools[0]);
    if (pools.size() > 1) {
      text +=
          Line(Cat("and ", Count(std::ssize(pools) - 1, "other tolerance"), " over all tensors"));
    }
    return text + List(distant, LinesLeft(text));
  }

 private:
  struct Offenders {
    std::vector<const ComparedTensor*> tensors;
    std::vector<Finding> findings;

    void Add(const ComparedTensor& tensor, std::string text, double severity) {
      tensors.push_back(&tensor);
      findings.push_back({tensor.name, std::move(text), severity});
    }
  };

  static int LinesLeft(const std::string& text) {
    return kMessageLines - static_cast<int>(std::count(text.begin(), text.end(), '\n'));
  }

  std::string OffenceLine(const ComparedTensor& tensor) const {
    return Cat(TypeText(tensor.actual().dtype, tensor.actual().shape), ' ',
               OffenceText(judged_.demand, tensor));
  }

  // Lists the members that contribute the most error.
  std::string PoolText(const Pool& pool) const {
    Offenders members;
    for (const std::size_t index : pool.members) {
      const ComparedTensor& tensor = judged_.tensors[index];
      if (tensor.sums.finite() && tensor.sums.max_abs == 0) continue;
      members.Add(
          tensor, OffenceLine(tensor),
          tensor.sums.finite() ? static_cast<double>(Sqrt(tensor.sums.diff_squares)) : HUGE_VAL);
    }
    return Line(Cat("taken as one vector, ",
                    Count(std::ssize(pool.members), "tensor has", "tensors have"), ' ',
                    DistanceText(pool.sums.distance(), pool.tolerance),
                    "; most of the error is in:")) +
           List(members, kShortListLines);
  }

  std::string List(const Offenders& offenders, int max_lines) const {
    int diagnoses = 0;
    bool advised = false;
    const auto summarise = [&](std::span<const std::size_t> members) {
      return RelerrRange(offenders, members);
    };
    const auto elaborate = [&](std::size_t index) {
      const ComparedTensor& tensor = *offenders.tensors[index];
      std::vector<std::string> lines;
      if (IsWorthDiagnosing(judged_.demand, tensor) && ++diagnoses <= kMostDiagnoses) {
        lines.push_back(CauseText(SuspectOf(judged_, tensor)));
      }
      if (!advised) advised = !lines.emplace_back(ToleranceAdvice(tensor, voice_)).empty();
      std::erase(lines, "");
      return lines;
    };
    return ListFindings(offenders.findings, {max_lines, summarise, elaborate});
  }

  std::string RelerrRange(const Offenders& offenders, std::span<const std::size_t> members) const {
    if (judged_.demand == Demand::kChanged) return "";
    double least = HUGE_VAL;
    double most = 0;
    for (const std::size_t member : members) {
      const ComparedTensor& tensor = *offenders.tensors[member];
      if (!tensor.comparable() || tensor.is_packed() || tensor.sums.count != tensor.size())
        return "";
      least = std::min(least, tensor.sums.distance().relerr);
      most = std::max(most, tensor.sums.distance().relerr);
    }
    if (Figure(least) == Figure(most)) return "relerr " + Figure(most);
    return Cat("relerr ", Figure(least), " to ", Figure(most));
  }

  const JudgedComparison& judged_;
  Voice voice_;
};

}  // namespace

Suspect SuspectOf(const JudgedComparison& judged, const ComparedTensor& tensor) {
  return {judged.actual.at(tensor.name),
          judged.reference.at(tensor.name),
          tensor.comparable() ? std::optional(tensor.sums) : std::nullopt,
          judged.actual,
          judged.reference,
          tensor.name};
}

std::string ListComparisonFailures(const JudgedComparison& judged, Voice voice) {
  return FailureList(judged, voice).Text();
}

std::string LoneFailureText(const JudgedComparison& judged) {
  const ComparedTensor& tensor = judged.tensors.at(0);
  std::string text = tensor.comparable() ? OffenceText(judged.demand, tensor)
                                         : ShapesText(tensor.actual(), tensor.reference());
  if (IsWorthDiagnosing(judged.demand, tensor)) text += CauseLine(SuspectOf(judged, tensor));
  const std::string advice = ToleranceAdvice(tensor, Voice::kCpp);
  return advice.empty() ? text : text + Line(advice);
}

}  // namespace ckptest::detail
