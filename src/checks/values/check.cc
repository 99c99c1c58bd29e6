#include "checks/values/check.h"

#include <cmath>
#include <utility>

#include "checks/comparison/pair_text.h"
#include "checks/values/closeness.h"
#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using StrayKind = StrayValues::Kind;

std::int64_t ValueCount(const StrayValues& strays) {
  return ElementCount(strays.shape).value_or(0) * Info(strays.dtype).values_per_element();
}

Verdict NoStrays(StrayKind kind, std::int64_t values) {
  return Holds(Where(Cat("all ", Count(values, "value"), " are ",
                         kind == StrayKind::kNonFinite ? "finite" : "zero")));
}

std::string DistantElementText(const DistantElement& element, const Tensor& actual) {
  const bool is_complex = Info(actual.dtype()).kind == DTypeKind::kComplex;
  const std::string place =
      PositionText(DType::kU8, actual.shape(), element.position / (is_complex ? 2 : 1));
  const std::string values = is_complex ? "" : ValuesText(element.actual, element.reference);
  if (std::isinf(element.error)) return Cat("at ", place, ": ", is_complex ? "not finite" : values);
  return Cat("at ", place, ": ", values, is_complex ? "" : ", ", "off by ",
             FigureBeside(element.error, element.allowed), " where ", Figure(element.allowed),
             " is allowed");
}

class StraysInspection final : public Inspection {
 public:
  StraysInspection(const Checkpoint& checkpoint, StrayKind kind, std::string check_name)
      : kind_(kind),
        check_name_(std::move(check_name)),
        tensors_(DataOf(checkpoint).entries.size()) {
    RequireTensors(checkpoint, check_name_);
  }

  void Plan(const PassEntry& entry, Jobs& jobs) override {
    const Tensor& tensor = entry.tensor();
    values_ += tensor.size();
    jobs.Add({tensor}, StrayValues{kind_, tensor.dtype(), tensor.shape()},
             [this, &name = entry.name()](const StrayValues& strays) {
               if (strays.count == 0) return;
               findings_.push_back(
                   {name, Cat(TypeText(strays.dtype, strays.shape), ' ', StraysText(strays)),
                    static_cast<double>(strays.count)});
             });
  }

  Verdict Conclude() override {
    if (values_ == 0)
      throw UsageError(check_name_ + " has nothing to check: every tensor is empty");
    if (findings_.empty()) return NoStrays(kind_, values_);
    return Violated(Where(FailureHeadline(findings_.size(), tensors_) + ListFindings(findings_)));
  }

 private:
  StrayKind kind_;
  std::string check_name_;
  std::size_t tensors_;
  std::int64_t values_ = 0;
  std::vector<Finding> findings_;
};

}  // namespace

std::string StraysText(const StrayValues& strays) {
  const std::string share = Cat(Count(strays.count), " of ", Count(ValueCount(strays), "value"),
                                strays.count == 1 ? " is " : " are ");
  const std::string first =
      Cat(strays.count == 1 ? ": " : "; the first is ", Figure(strays.first_value), " at ",
          PositionText(strays.dtype, strays.shape, strays.first));
  if (strays.kind == StrayKind::kNonZero) {
    const bool has_range = strays.count > 1 && strays.max_abs > 0;
    return Cat(share, "not zero", has_range ? Cat(" (up to ", Figure(strays.max_abs), ")") : "",
               first);
  }
  if (strays.count == 1) return Cat(share, "not finite", first);
  return Cat(share, "not finite (", Count(strays.nans), " NaN, ", Count(strays.count - strays.nans),
             " inf)", first);
}

Verdict JudgeStrays(StrayKind kind, const Tensor& tensor) {
  const StrayValues strays = ScanOne({tensor}, StrayValues{kind, tensor.dtype(), tensor.shape()});
  return strays.count == 0 ? NoStrays(kind, tensor.size())
                           : Violated("where " + StraysText(strays));
}

Check StraysCheck(StrayKind kind) {
  Check check = kind == StrayKind::kNonFinite
                    ? Check{"AllFinite", "has only finite values", "has a non-finite value"}
                    : Check{"AllZero", "is all zeros", "has a value that is not zero"};
  check.start = Starting<StraysInspection>(kind, check.name);
  return check;
}

Verdict JudgeClose(const Tensor& actual, const Tensor& reference, const Closeness& closeness) {
  if (actual.shape() != reference.shape() || actual.size() != reference.size()) {
    return {false, [=](Voice) {
              return Cat("where ",
                         ShapesText({actual.dtype(), actual.shape()},
                                    {reference.dtype(), reference.shape()}),
                         CauseLine({actual, reference}));
            }};
  }
  const Closeness bounds = ResolveCloseness(closeness, actual.dtype(), reference.dtype());
  DistantElements distant =
      ScanOne({actual, reference}, DistantElements{actual.dtype(), reference.dtype(), bounds});
  const std::string elements = Count(ElementCount(actual.shape()).value_or(0), "element");
  const std::string rule = Cat(" (rtol ", Exact(*bounds.rtol), ", atol ", Exact(*bounds.atol), ")");
  if (distant.count == 0) return Holds(Cat("where all ", elements, " are close", rule));
  return {false, [=, distant = std::move(distant)](Voice) {
            std::string text = Cat("where ", Count(distant.count), " of ", elements,
                                   distant.count == 1 ? " is" : " are", " not close", rule);
            for (const DistantElement& element : distant.worst) {
              text += Line(DistantElementText(element, actual));
            }
            return text + CauseLine({actual, reference});
          }};
}

}  // namespace ckptest::detail
