// The test that a cause must pass before it is stated: undo it, and see what error remains.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "diagnosis/sampler.h"
#include "measure/pair_sums.h"
#include "measure/wide_float.h"

namespace ckptest::detail {

// Undoing a cause may leave this share of the squared error, which is half of relerr.
inline constexpr double kRemainingSquares = 0.25;

struct ActualAndReference {
  double actual;
  double reference;
};

PairSums SumsOf(const Sample& sample);

// Whether what remains is still recognisably the reference: cos is 0.9 or more.
bool IsRecognisable(const Distance& remaining);

// "relerr is 0.071", and a caveat if that was measured on part of the tensor.
std::string RemainderText(const Distance& remaining, bool sampled);

class Trial {
 public:
  // `fitted` counts the numbers, such as a factor, that were chosen to suit these very values.
  explicit Trial(int fitted = 0) : fitted_(fitted) {}

  void Add(ActualAndReference found, ActualAndReference undone);

  const PairSums& before() const { return before_; }
  const PairSums& after() const { return after_; }

  // Whether the error fell to half or less, with no regard to chance. This suits a first screening.
  bool Promising() const;

  // Whether it also fell for most values, and by more than chance allows in so few, and what
  // remains is recognisable.
  bool Convincing() const;

  // Cos says little of values that are nearly constant, such as a norm's weights. These two look at
  // how the values vary about their mean.
  bool KeepsPattern() const;
  bool ReferenceIsFlat() const;

  // Training moves weights together by a few percent, so a small factor or offset must fit closely.
  bool OutweighsDrift() const;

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
