#include "checks/health/check.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "checks/health/health.h"
#include "checks/scales/check.h"
#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "text/findings.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kSymptomsSpeltOut = 6;

// "2, 5, 7 and 3 more"
std::string FirstFewOf(std::vector<std::string> items) {
  if (items.size() <= kSymptomsSpeltOut) return Join(items, ", ");
  const std::size_t more = items.size() - kSymptomsSpeltOut;
  items.resize(kSymptomsSpeltOut);
  return Cat(Join(items, ", "), " and ", more, " more");
}

std::string PlaceOfSymptom(const Symptoms& tensor, std::int64_t position) {
  return PositionText(tensor.dtype, tensor.shape, position);
}

// "from [15,40] to [48,27] (bytes 4,000 to 12,399 of model.safetensors)"
std::string SpanOfSymptom(const Symptoms& tensor, std::int64_t first, std::int64_t last) {
  std::string text = first == last ? "at " + PlaceOfSymptom(tensor, first)
                                   : Cat("from ", PlaceOfSymptom(tensor, first), " to ",
                                         PlaceOfSymptom(tensor, last));
  if (!tensor.origin || !tensor.origin->file || !tensor.origin->offset) return text;
  const DTypeInfo& info = Info(tensor.dtype);
  const std::int64_t offset = *tensor.origin->offset;
  return Cat(text, " (bytes ", Count(offset + info.BytesOf(first)), " to ",
             Count(offset + info.BytesOf(last) + info.block_bytes - 1), " of ",
             PathText(tensor.origin->file->path().filename()), ")");
}

std::string NonFiniteSymptom(const Symptoms& tensor, const NonFiniteValues& values) {
  std::vector<std::string> kinds;
  if (values.nan > 0) kinds.push_back(Count(values.nan) + " NaN");
  if (values.plus_infinity > 0) kinds.push_back(Count(values.plus_infinity) + " inf");
  if (values.minus_infinity > 0) kinds.push_back(Count(values.minus_infinity) + " -inf");
  return Cat("has ", Count(values.count(), "non-finite value"), " (", Join(kinds, ", "),
             values.count() == 1 ? ") at " : "), the first at ",
             PlaceOfSymptom(tensor, values.first));
}

std::string BurstSymptom(const Symptoms& tensor, const Burst& burst) {
  return Cat("has ", Count(burst.count, "absurd value"), " ",
             SpanOfSymptom(tensor, burst.first, burst.last), ": ", Figure(burst.extreme),
             " where peaks of ", Figure(burst.typical_peak, 1), " are typical");
}

// " in experts 2, 5", or nothing for none.
std::string InExpertsOfSymptom(const std::vector<std::int64_t>& experts) {
  if (experts.empty()) return "";
  std::vector<std::string> numbers;
  for (const std::int64_t expert : experts) numbers.push_back(Cat(expert));
  return Cat(experts.size() == 1 ? " in expert " : " in experts ", FirstFewOf(std::move(numbers)));
}

std::string LeftoversSymptom(const Leftovers& leftovers) {
  switch (leftovers.sign) {
    case Leftovers::Sign::kAddresses:
      return "looks like uninitialised memory: it holds memory addresses";
    case Leftovers::Sign::kHuge:
      return "looks like uninitialised memory, or training diverged: its values reach " +
             Figure(leftovers.largest);
    default:
      return "looks like uninitialised memory: no value is above " + Figure(leftovers.largest);
  }
}

std::string NegativesSymptom(const Symptoms& tensor, const NegativeValues& values) {
  return Cat("has ", Count(values.count, "negative value"),
             ", which no variance has: ", values.count == 1 ? "" : "the first is ",
             Figure(values.first_value), " at ", PlaceOfSymptom(tensor, values.first));
}

std::string DeadScalesSymptom(const DeadScales& dead) {
  const std::string experts = InExpertsOfSymptom(dead.experts);
  if (!dead.is_single) {
    return Cat(dead.largest == 0 ? "is all zero" : "is all zero or subnormal", experts,
               ", so nothing is left of the weight that it scales");
  }
  const std::string value =
      dead.largest == 0 ? "zero" : Cat("subnormal (", Figure(dead.largest), ")");
  return Cat("is ", value, experts, ", and is the scale of a whole ",
             experts.empty() ? "tensor" : "expert");
}

// The greatest codes of 8-bit types are 127 and 448.
bool ArePeaksOfUnscaledCodes(const Misfit& misfit) {
  return misfit.peak >= 32 && misfit.peak <= 512 && misfit.usual_peak < 1;
}

std::string MisfitSymptom(const Misfit& misfit) {
  const std::string usual =
      Cat(NameText(misfit.usual_name), " has peaks of ", Figure(misfit.usual_peak, 1));
  switch (misfit.kind) {
    case Misfit::Kind::kZero:
      return misfit.usual_name.empty() ? "is all zero" : "is all zero, though " + usual;
    case Misfit::Kind::kSmaller:
      return Cat("is far smaller than its namesakes: no value is above ", Figure(misfit.peak, 2),
                 ", where ", usual);
    default:
      return Cat(
          "is far larger than its namesakes", InExpertsOfSymptom(misfit.experts),
          ": it has peaks of ", Figure(misfit.peak, 3), ", where ", usual,
          ArePeaksOfUnscaledCodes(misfit) ? "; are these 8-bit codes without their scale?" : "");
  }
}

std::string TwinExpertsSymptom(const std::vector<Twin<std::int64_t>>& twins) {
  std::vector<std::string> pairs;
  for (const auto& twin : twins) pairs.push_back(Cat(twin.copy, " = ", twin.original));
  return "has duplicate experts, with the same bytes: " + FirstFewOf(std::move(pairs));
}

// The gravest first.
std::vector<std::string> SymptomTexts(const Symptoms& tensor) {
  std::vector<std::string> texts;
  if (tensor.nonfinite) texts.push_back(NonFiniteSymptom(tensor, *tensor.nonfinite));
  if (tensor.is_placeholder) {
    texts.emplace_back("is empty, as a weight is when ZeRO-3 saves it without a gather");
  }
  if (tensor.negatives) texts.push_back(NegativesSymptom(tensor, *tensor.negatives));
  if (tensor.dead_scales) texts.push_back(DeadScalesSymptom(*tensor.dead_scales));
  if (tensor.leftovers) texts.push_back(LeftoversSymptom(*tensor.leftovers));
  if (tensor.misfit) texts.push_back(MisfitSymptom(*tensor.misfit));
  if (tensor.burst) texts.push_back(BurstSymptom(tensor, *tensor.burst));
  if (!tensor.zero_experts.empty()) {
    texts.push_back("is all zero" + InExpertsOfSymptom(tensor.zero_experts));
  }
  if (tensor.hole) {
    texts.push_back(Cat("has a run of ", Count(tensor.hole->length(), "zero"), " ",
                        SpanOfSymptom(tensor, tensor.hole->begin, tensor.hole->end - 1)));
  }
  if (!tensor.twin_experts.empty()) texts.push_back(TwinExpertsSymptom(tensor.twin_experts));
  if (tensor.twin_of) {
    texts.push_back("is a duplicate, with the same bytes as " + NameText(*tensor.twin_of));
  }
  for (const LostScale& lost : tensor.lost_scales) {
    texts.push_back(Cat("has no scale ", NameText(lost.scale), ", though ", NameText(lost.sibling),
                        " has one"));
  }
  return texts;
}

// Certain damage comes before what has innocent explanations too.
double SeverityOfSymptoms(const Symptoms& tensor) {
  if (tensor.nonfinite || tensor.bad_scales) return 4;
  if (tensor.burst || tensor.leftovers || tensor.negatives || tensor.dead_scales ||
      tensor.is_placeholder)
    return 3;
  if (tensor.misfit || tensor.hole || !tensor.zero_experts.empty()) return 2;
  return 1;
}

std::string ListUnhealthy(const Health& health) {
  std::vector<Finding> findings;
  std::vector<std::vector<std::string>> further;
  for (const auto& [name, tensor] : health.unhealthy) {
    std::vector<std::string> texts = SymptomTexts(tensor);
    if (tensor.bad_scales) {
      texts.insert(texts.begin(), ScaleFaultsText(*tensor.bad_scales));
    } else {
      texts[0] = Cat(TypeText(tensor.dtype, tensor.shape), " ", texts[0]);
    }
    findings.push_back({name, texts[0], SeverityOfSymptoms(tensor)});
    further.emplace_back();
    for (std::size_t i = 1; i < texts.size(); ++i) further.back().push_back("it also " + texts[i]);
  }
  return FailureHeadline(findings.size(), health.tensors) +
         ListFindings(findings, {.elaborate = [&](std::size_t i) { return further[i]; }});
}

Verdict VerdictOnHealth(Health health) {
  if (health.unhealthy.empty()) {
    const std::vector<std::string>& unread = health.unread_extras;
    const std::string note =
        unread.empty() ? "" : Cat(" (not read, and in no state dict: ", NamesText(unread), ")");
    const std::string integers =
        health.plain_integers == 0
            ? ""
            : Cat(", of which ", Count(health.plain_integers, "holds", "hold"),
                  " indices or the like, to which no rule applies");
    return Holds(Which(Cat("shows no sign of damage in ",
                           Count(health.tensors - std::ssize(unread), "tensor"), integers, note)));
  }
  return {false, [health = std::move(health)](Voice voice) {
            return Where(voice) + ListUnhealthy(health);
          }};
}

class HealthInspection final : public Inspection {
 public:
  explicit HealthInspection(const Checkpoint& checkpoint) : examiner_(checkpoint) {}

  void Plan(const PassEntry& entry, Jobs& jobs) override { examiner_.Plan(entry, jobs); }
  Verdict Conclude() override { return VerdictOnHealth(examiner_.Finish()); }

 private:
  HealthExaminer examiner_;
};

}  // namespace

Check HealthCheck() {
  return {"LooksHealthy", "looks healthy", "does not look healthy", Starting<HealthInspection>()};
}

}  // namespace ckptest::detail
