#include "ckptest/schema.h"

#include <utility>

#include "checks/schema/check.h"
#include "verdict_matcher.h"

namespace ckptest {

CheckpointMatcher MatchesSchema(Schema schema) {
  detail::WantedTensors wanted;
  for (auto& [name, spec] : schema) {
    wanted.emplace(
        name, detail::WantedTensor{std::move(spec.shape), std::move(spec.dtypes), spec.optional});
  }
  return detail::MatcherOf(detail::SchemaCheck(std::move(wanted)));
}

}  // namespace ckptest
