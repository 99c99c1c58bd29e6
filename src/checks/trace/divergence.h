// A comparison of activations, read in the order in which they were computed. Every layer after a
// wrong one is wrong too, so what matters is where the error begins.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "checks/comparison/rule.h"
#include "text/voice.h"

namespace ckptest::detail {

class Divergence {
 public:
  // The order is the subject's if a Trace recorded it, and otherwise the reference's. `judged` must
  // outlive this.
  explicit Divergence(const JudgedComparison& judged);

  // The tensors that both sides have, in that order.
  const std::vector<const ComparedTensor*>& steps() const { return steps_; }

  // Null if there is none. A jump is a relerr several times larger than any before it.
  const ComparedTensor* first_bad() const;
  const ComparedTensor* last_good() const;
  const ComparedTensor* largest_jump() const;

  // "layers.7 is the first to diverge, and 5 of 12 tensors fail"
  std::string Headline() const;

  // The Lines that follow it. They read the first bad tensor again, to find a cause.
  std::string Lines(Voice voice) const;

 private:
  struct Jump {
    std::size_t step;
    double from;  // The largest relerr before it.
    double factor;
  };

  bool Fails(std::size_t step) const;
  void FindJumps();
  std::string FirstBadLines(Voice voice) const;
  std::string GrowthLines() const;
  std::string JumpLines() const;
  std::string OrderLine(Voice voice) const;

  const JudgedComparison& judged_;
  bool is_recorded_;
  std::vector<const ComparedTensor*> steps_;
  std::size_t first_bad_ = 0;  // Past the last step, if none is bad.
  std::vector<Jump> jumps_;    // The largest first.
};

}  // namespace ckptest::detail
