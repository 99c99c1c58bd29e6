#include "ckptest/matchers/values.h"

#include <utility>

#include "checks/values/check.h"
#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "text/findings.h"
#include "text/text.h"
#include "verdict_matcher.h"

namespace ckptest {

using detail::Cat;

namespace {

EitherMatcher NoStraysMatcher(detail::StrayValues::Kind kind) {
  return detail::MatcherOf(detail::StraysCheck(kind), [kind](const Tensor& tensor) {
    return detail::JudgeStrays(kind, tensor);
  });
}

// A listed tensor has one line, so a longer explanation is folded into it.
std::string OnOneLine(std::string text) {
  for (std::size_t at = text.find('\n'); at != std::string::npos; at = text.find('\n', at)) {
    text.replace(at, text.find_first_not_of("\n ", at) - at, "; ");
  }
  return text;
}

detail::Verdict JudgeEveryTensor(const Checkpoint& checkpoint, const TensorMatcher& matcher) {
  // An explanation may diagnose, which is too costly to do for every offender.
  constexpr std::size_t kMostExplained = 12;
  detail::RequireTensors(checkpoint, "EveryTensor");
  const std::vector<detail::CheckpointEntry>& entries = detail::DataOf(checkpoint).entries;
  std::vector<detail::Finding> findings;
  bool has_values = false;
  for (const detail::CheckpointEntry& entry : entries) {
    const Tensor tensor = entry.Resolve();
    has_values = has_values || tensor.size() > 0;
    ::testing::StringMatchResultListener why;
    const bool explains = findings.size() < kMostExplained;
    if (explains ? matcher.MatchAndExplain(tensor, &why) : matcher.Matches(tensor)) continue;
    findings.push_back({entry.name, Cat(detail::TypeText(tensor.dtype(), tensor.shape()),
                                        why.str().empty() ? "" : ", ", OnOneLine(why.str()))});
  }
  if (findings.empty()) {
    if (!has_values) throw UsageError("EveryTensor has nothing to check: every tensor is empty");
    return detail::Holds(
        Cat("where ", detail::Count(std::ssize(entries), "tensor matches", "tensors match")));
  }
  return detail::Violated(detail::Where(detail::FailureHeadline(findings.size(), entries.size()) +
                                        detail::ListFindings(findings)));
}

}  // namespace

TensorMatcher HasShape(Shape shape) {
  const std::string text = "the shape " + detail::ShapeText(shape);
  return detail::MakeMatcher<Tensor>(
      "has " + text, "does not have " + text, [shape](const Tensor& tensor) {
        if (tensor.shape() == shape) return detail::Holds("");
        return detail::Violated("whose shape is " + detail::ShapeText(tensor.shape()));
      });
}

TensorMatcher HasDType(DType dtype) {
  const std::string text = Cat("the dtype ", Name(dtype));
  return detail::MakeMatcher<Tensor>(
      "has " + text, "does not have " + text, [dtype](const Tensor& tensor) {
        if (tensor.dtype() == dtype) return detail::Holds("");
        return detail::Violated(Cat("whose dtype is ", Name(tensor.dtype())));
      });
}

EitherMatcher AllFinite() { return NoStraysMatcher(detail::StrayValues::Kind::kNonFinite); }
EitherMatcher AllZero() { return NoStraysMatcher(detail::StrayValues::Kind::kNonZero); }

CheckpointMatcher EveryTensor(TensorMatcher matcher) {
  return detail::MakeMatcher<Checkpoint>(
      "has only tensors of which each " + ::testing::DescribeMatcher<const Tensor&>(matcher),
      "has a tensor that " + ::testing::DescribeMatcher<const Tensor&>(matcher, true),
      [matcher](const Checkpoint& checkpoint) { return JudgeEveryTensor(checkpoint, matcher); });
}

}  // namespace ckptest
