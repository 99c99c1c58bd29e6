// Turns the forecasts of a sequence of steps into requests. It fetches nothing.
//
// Steps that follow each other form a *wave*, whose bytes fit in memory together. Within a wave
// each byte is asked for once, and neighbours in a file are asked for together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "io/byte_source.h"

namespace ckptest::detail {

using ForetellStep = std::function<void(std::size_t step, Forecast&)>;

class FetchPlan {
 public:
  static constexpr std::int64_t kLongestRequest = 4 << 20;
  static constexpr std::int64_t kLargestWave = 64 << 20;

  // A step that wants more than kLargestWave has its longest ranges left out of the plan.
  FetchPlan(std::size_t step_count, const ForetellStep& foretell);

  // Wave by wave, and within a wave in the order of first use.
  const std::vector<WantedRange>& requests() const { return requests_; }

  // The requests that a step has a part in, as places in requests().
  const std::vector<std::size_t>& RequestsOf(std::size_t step) const {
    return steps_[step].requests;
  }

  // The request of this step's wave that holds a byte.
  std::optional<std::size_t> Find(std::size_t step, const DistantFile& file,
                                  std::int64_t offset) const;

 private:
  struct Step {
    std::size_t wave;
    std::vector<std::size_t> requests;
  };

  void AddWave(const Forecast& joined, const std::vector<Forecast>& steps);

  std::vector<WantedRange> requests_;
  std::vector<Step> steps_;
  std::vector<std::vector<std::size_t>> waves_;  // The requests of each, by file and offset.
};

}  // namespace ckptest::detail
