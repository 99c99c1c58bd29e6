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

std::string ZeroExpertsSymptom(const std::vector<std::int64_t>& experts) {
  std::vector<std::string> numbers;
  for (const std::int64_t expert : experts) numbers.push_back(Cat(expert));
  return Cat("is all zero in ", experts.size() == 1 ? "expert " : "experts ",
             FirstFewOf(std::move(numbers)));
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
  if (tensor.burst) texts.push_back(BurstSymptom(tensor, *tensor.burst));
  if (tensor.all_zero) texts.emplace_back("is all zero");
  if (!tensor.zero_experts.empty()) texts.push_back(ZeroExpertsSymptom(tensor.zero_experts));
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
  if (tensor.burst) return 3;
  if (tensor.all_zero || tensor.hole || !tensor.zero_experts.empty()) return 2;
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
    return Holds(Which("shows no sign of damage in " + Count(health.tensors, "tensor")));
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
