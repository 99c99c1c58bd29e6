// The test that a cause must pass before it is stated: undo it, and see what error remains.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "diagnosis/confirmation.h"
#include "diagnosis/sampler.h"
#include "measure/pair_sums.h"
#include "measure/wide_float.h"

namespace ckptest::detail {

struct ActualAndReference {
  double actual;
  double reference;
};

PairSums SumsOf(const Sample& sample);

// "relerr is 0.071", and a caveat if that was measured on part of the tensor.
std::string RemainderText(const Distance& remaining, bool sampled);

class Trial {
 public:
  // `fitted` counts the numbers, such as a factor, that were chosen to suit these very values.
  explicit Trial(int fitted = 0) : fitted_(fitted) {}

  void Add(ActualAndReference found, ActualAndReference undone);

  const PairSums& before() const { return before_; }
  const PairSums& after() const { return after_; }

  bool Promising() const { return RemovesMostError(before_, after_); }
  bool HelpsMost() const { return closer_ >= 2 * farther_; }  // And not just a few outliers.
  bool Convincing() const {
    return HelpsMost() && Confirms(before_, after_, closer_ + farther_ - fitted_);
  }

  // Cos says little of values that are nearly constant, such as a norm's weights. These two look at
  // how the values vary about their mean.
  bool KeepsPattern() const;
  bool ReferenceIsFlat() const;

 private:
  int fitted_;
  PairSums before_;
  PairSums after_;
  WideFloat actual_sum_ = 0;  // Once undone.
  WideFloat reference_sum_ = 0;
  std::int64_t closer_ = 0;
  std::int64_t farther_ = 0;
};

// Undoes a cause that works on each value by itself.
using UndoValue = std::function<ActualAndReference(ActualAndReference)>;
Trial TryOnSample(const Sample& sample, const UndoValue& undo, int fitted = 0);

}  // namespace ckptest::detail
