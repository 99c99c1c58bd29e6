#include "checks/comparison/check.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "checks/comparison/pair_text.h"
#include "dtypes/type_text.h"
#include "measure/bounds.h"
#include "tensor/data.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr int kMessageLines = 26;
constexpr int kShortListLines = 6;
constexpr int kMostDiagnoses = 3;

bool HasMoved(const ComparedTensor& tensor) {
  return tensor.relation == Relation::kChanged && tensor.sums.max_abs > 0 &&
         !tensor.sums.nonfinite_differ;
}

bool Meets(Demand demand, const ComparedTensor& tensor) {
  if (!tensor.comparable()) return false;
  if (demand == Demand::kNear) return !ExceedsTolerance(tensor);
  if (demand == Demand::kIdentical) return tensor.relation == Relation::kIdentical;
  if (demand == Demand::kCastEqual) return tensor.relation != Relation::kChanged;
  return tensor.size == 0 || HasMoved(tensor);
}

// What is wrong with a comparable tensor that does not meet the demand.
std::string OffenceText(Demand demand, const ComparedTensor& tensor) {
  const bool same_dtype = tensor.actual.dtype == tensor.reference.dtype;
  const std::string_view reference_dtype = Name(tensor.reference.dtype);
  if (demand == Demand::kChanged) {
    if (tensor.relation == Relation::kIdentical) return "nothing moved: the bytes are identical";
    if (tensor.relation == Relation::kCastEqual) {
      return Cat("nothing moved: it is only a cast of the ", reference_dtype, " reference");
    }
  }
  if (demand == Demand::kIdentical && tensor.relation == Relation::kCastEqual) {
    return Cat("the dtype is not ", reference_dtype,
               "; it is only a cast, which CastEqualTo accepts");
  }
  const bool dtype_matters = !same_dtype && demand != Demand::kNear;
  return Cat(dtype_matters ? Cat("against ", reference_dtype, ": ") : "", DifferenceText(tensor));
}

double SeverityOf(Demand demand, const ComparedTensor& tensor) {
  const Distance distance =
      (tensor.spans.count > 0 ? tensor.spans.worst_sums : tensor.sums).distance();
  return demand == Demand::kNear ? Excess(distance, tensor.tolerance) : distance.relerr;
}

std::optional<PairSums> WholeSums(const ComparedTensor& tensor) {
  if (!tensor.comparable() || tensor.sums.count != tensor.size) return std::nullopt;
  return tensor.sums;
}

std::optional<PairSums> MeasuredSums(const ComparedTensor& tensor) {
  return tensor.comparable() ? std::optional(tensor.sums) : std::nullopt;
}

bool IsWorthDiagnosing(Demand demand, const ComparedTensor& tensor) {
  return demand != Demand::kChanged &&
         (demand == Demand::kNear || tensor.relation != Relation::kCastEqual);
}

std::string PassText(Demand demand, const std::vector<ComparedTensor>& tensors) {
  const std::string all =
      tensors.size() == 1 ? "its 1 tensor " : Cat("all ", Count(std::ssize(tensors)), " tensors ");
  const char* are = tensors.size() == 1 ? "is " : "are ";
  if (demand == Demand::kIdentical) return Cat(all, are, "identical");
  if (demand == Demand::kCastEqual) return Cat(all, are, "identical or cast-equal");
  if (demand == Demand::kChanged) return all + "moved";
  const auto worst = std::max_element(tensors.begin(), tensors.end(), [](auto& left, auto& right) {
    return left.sums.distance().relerr < right.sums.distance().relerr;
  });
  return Cat(all, are, "near; the furthest, ", NameText(worst->name), ", has ",
             DistanceText(worst->sums.distance()));
}

// The message of a failed comparison of checkpoints.
class ComparisonFailure {
 public:
  ComparisonFailure(Demand demand, Checkpoint actual, Checkpoint reference,
                    std::vector<ComparedTensor> tensors, std::vector<Pool> pools)
      : demand_(demand),
        actual_(std::move(actual)),
        reference_(std::move(reference)),
        tensors_(std::move(tensors)),
        pools_(std::move(pools)) {}

  std::string Text(Voice voice) const {
    std::vector<std::string> missing;
    std::vector<std::string> unexpected;
    Offenders misshapen;
    Offenders distant;
    for (const ComparedTensor& tensor : tensors_) {
      if (tensor.relation == Relation::kMissing) {
        missing.push_back(tensor.name);
      } else if (tensor.relation == Relation::kUnexpected) {
        unexpected.push_back(tensor.name);
      } else if (tensor.relation == Relation::kShapeMismatch) {
        misshapen.Add(tensor, ShapesText(tensor.actual, tensor.reference), 0);
      } else if (!Meets(demand_, tensor)) {
        distant.Add(tensor, OffenceLine(tensor), SeverityOf(demand_, tensor));
      }
    }
    std::size_t failing =
        missing.size() + unexpected.size() + misshapen.tensors.size() + distant.tensors.size();
    for (const Pool& pool : pools_) failing += pool.members.size();

    std::string text = Where(voice) + FailureHeadline(failing, tensors_.size());
    text += ListMissingAndUnexpected(std::move(missing), std::move(unexpected), voice);
    const bool is_last = distant.tensors.empty() && pools_.empty();
    text += List(misshapen, is_last ? LinesLeft(text) : kShortListLines);
    if (!pools_.empty()) text += PoolText(pools_[0]);
    if (pools_.size() > 1) {
      text +=
          Line(Cat("and ", Count(std::ssize(pools_) - 1, "other tolerance"), " over all tensors"));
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
    return Cat(TypeText(tensor.actual.dtype, tensor.actual.shape), ' ',
               OffenceText(demand_, tensor));
  }

  // Lists the members that contribute the most error.
  std::string PoolText(const Pool& pool) const {
    Offenders members;
    for (const std::size_t index : pool.members) {
      const ComparedTensor& tensor = tensors_[index];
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
    const auto summarise = [&](std::span<const std::size_t> members) {
      return RelerrRange(offenders, members);
    };
    const auto elaborate = [&](std::size_t index) -> std::vector<std::string> {
      const ComparedTensor& tensor = *offenders.tensors[index];
      if (!IsWorthDiagnosing(demand_, tensor) || ++diagnoses > kMostDiagnoses) return {};
      const std::string cause = CauseText({actual_.at(tensor.name), reference_.at(tensor.name),
                                           MeasuredSums(tensor), actual_, reference_, tensor.name});
      return cause.empty() ? std::vector<std::string>() : std::vector{cause};
    };
    return ListFindings(offenders.findings, {max_lines, summarise, elaborate});
  }

  std::string RelerrRange(const Offenders& offenders, std::span<const std::size_t> members) const {
    double least = HUGE_VAL;
    double most = 0;
    for (const std::size_t member : members) {
      const std::optional<PairSums> sums = WholeSums(*offenders.tensors[member]);
      if (!sums || demand_ == Demand::kChanged) return "";
      least = std::min(least, sums->distance().relerr);
      most = std::max(most, sums->distance().relerr);
    }
    if (Figure(least) == Figure(most)) return "relerr " + Figure(most);
    return Cat("relerr ", Figure(least), " to ", Figure(most));
  }

  Demand demand_;
  Checkpoint actual_;
  Checkpoint reference_;
  std::vector<ComparedTensor> tensors_;
  std::vector<Pool> pools_;
};

CompareOptions OptionsFor(Demand demand, const ToleranceFor& tolerance_for) {
  if (demand == Demand::kNear && !tolerance_for) throw UsageError("the ToleranceFor is empty");
  return {.tolerance_for = tolerance_for,
          .skip_identical = demand != Demand::kNear,
          .detect_casts = demand != Demand::kNear};
}

}  // namespace

Verdict JudgeCompared(Demand demand, const Checkpoint& actual, const Checkpoint& reference,
                      std::vector<ComparedTensor> tensors) {
  std::vector<Pool> pools = FailingPools(tensors);
  const auto meets = [&](const ComparedTensor& tensor) { return Meets(demand, tensor); };
  if (!pools.empty() || !std::all_of(tensors.begin(), tensors.end(), meets)) {
    const auto failure = std::make_shared<const ComparisonFailure>(
        demand, actual, reference, std::move(tensors), std::move(pools));
    return {false, [failure](Voice voice) { return failure->Text(voice); }};
  }
  if ((demand == Demand::kNear || demand == Demand::kChanged) &&
      std::all_of(tensors.begin(), tensors.end(), [](auto& tensor) { return tensor.size == 0; })) {
    throw UsageError("the comparison has nothing to check: every tensor is empty");
  }
  return Holds(Where(PassText(demand, tensors)));
}

Verdict JudgeComparison(Demand demand, const Checkpoint& actual, const Checkpoint& reference,
                        const ToleranceFor& tolerance_for) {
  return JudgeCompared(demand, actual, reference,
                       CompareTensors(actual, reference, OptionsFor(demand, tolerance_for)));
}

Verdict JudgeComparison(Demand demand, const Tensor& actual, const Tensor& reference,
                        const ToleranceFor& tolerance_for) {
  const std::string name = DataOf(actual).origin ? DataOf(actual).origin->name : "";
  const auto alone = [&](const Tensor& tensor) { return MakeCheckpoint({{{name, tensor}}}); };
  const ComparedTensor tensor =
      CompareTensors(alone(actual), alone(reference), OptionsFor(demand, tolerance_for))[0];
  if (demand == Demand::kChanged && tensor.comparable() && tensor.size == 0) {
    throw UsageError("ChangedFrom has nothing to check: the tensor is empty");
  }
  if (Meets(demand, tensor) && FailingPools({tensor}).empty()) {
    if (demand == Demand::kNear) return Holds("with " + DistanceText(tensor.sums.distance()));
    return Holds(Cat("which is ", Name(tensor.relation)));
  }
  return {false, [=](Voice) {
            const std::string offence = tensor.comparable()
                                            ? OffenceText(demand, tensor)
                                            : ShapesText(tensor.actual, tensor.reference);
            const bool diagnose = IsWorthDiagnosing(demand, tensor);
            return Cat("which fails: ", offence,
                       diagnose ? CauseLine({actual, reference, MeasuredSums(tensor)}) : "");
          }};
}

std::string ReferenceText(const Checkpoint& checkpoint) {
  const CheckpointData& data = DataOf(checkpoint);
  if (!data.artifacts.empty()) return PathText(data.artifacts[0]->path);
  return Cat("a checkpoint of ", Count(std::ssize(data.entries), "tensor"));
}

}  // namespace ckptest::detail
