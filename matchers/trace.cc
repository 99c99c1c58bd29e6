#include "ckptest/trace.h"

#include <utility>
#include <vector>

#include "checks/comparison/pair_text.h"
#include "checks/trace/check.h"
#include "checks/trace/logits.h"
#include "dtypes/type_text.h"
#include "io/float_environment.h"
#include "measure/bounds.h"
#include "tensor/data.h"
#include "text/text.h"
#include "verdict_matcher.h"

namespace ckptest {

Trace::Trace(const Trace& other) : records_(other.Snapshot()) {}

Trace& Trace::operator=(const Trace& other) {
  Records records = other.Snapshot();
  const std::lock_guard lock(mutex_);
  records_ = std::move(records);
  return *this;
}

Trace::Records Trace::Snapshot() const {
  const std::lock_guard lock(mutex_);
  return records_;
}

void Trace::Record(std::string name, const Tensor& value) {
  const Tensor copy = value.InMemory();
  // It is an activation from now on, whatever file it came from.
  const Tensor bare = detail::MakeTensor(
      {.dtype = copy.dtype(), .shape = copy.shape(), .bytes = detail::BytesOf(copy)});
  const std::lock_guard lock(mutex_);
  const auto [record, is_new] = records_.try_emplace(std::move(name), records_.size(), bare);
  if (is_new) return;
  throw UsageError(detail::Cat("the Trace has recorded ", detail::Quoted(record->first),
                               " already; put the step or the layer into the name"));
}

Checkpoint Trace::checkpoint() const {
  const Records records = Snapshot();
  std::vector<std::pair<std::string, Tensor>> in_turn(records.size());
  for (const auto& [name, record] : records) in_turn[record.first] = {name, record.second};
  return detail::CheckpointInTurn(std::move(in_turn), /*is_recorded=*/true);
}

CheckpointMatcher TraceNear(Checkpoint reference, Tolerance tolerance) {
  return detail::MatcherOf(detail::TraceCheck(
      std::move(reference), detail::ForEveryTensor(tolerance), detail::ToleranceText(tolerance)));
}

CheckpointMatcher TraceNear(Checkpoint reference, ToleranceFor tolerance_for) {
  return detail::MatcherOf(detail::TraceCheck(std::move(reference), std::move(tolerance_for),
                                              "each tensor within its own tolerance"));
}

LogitsDistance CompareLogits(const Tensor& actual, const Tensor& reference) {
  const detail::DefaultFloatEnvironment environment;
  const detail::LogitsTally tally = detail::MeasureLogits(actual, reference);
  return {tally.mean_kl(), tally.max_kl(), tally.top1()};
}

TensorMatcher LogitsNear(Tensor reference, LogitsTolerance tolerance) {
  using namespace detail;
  const LogitsBounds bounds = {tolerance.kl, tolerance.max_kl, tolerance.top1};
  bounds.Validate();
  const std::string claim =
      Cat("the distributions of the ", TypeText(reference.dtype(), reference.shape()),
          " reference (", bounds.Text(), ")");
  return MakeMatcher<Tensor>("gives " + claim, "does not give " + claim,
                             [reference = std::move(reference), bounds](const Tensor& actual) {
                               return JudgeLogits(actual, reference, bounds);
                             });
}

}  // namespace ckptest
