// The rule for a tensor that is not quantised: each value is the source's, rounded to its type,
// perhaps by way of F16. Where the source was computed, F32's rounding errors are allowed too.
//
//   jobs.Add({pair.subject, pair.source}, FloatRounding(pair), [](FloatRounding& done) { ... });
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checks/fidelity/pairing.h"
#include "measure/pair_sums.h"
#include "tensor/scan.h"

namespace ckptest::detail {

// Whether the rule is for this subject. Integers and bools must be equal.
bool IsPlain(const Tensor& subject);

class FloatRounding {
 public:
  explicit FloatRounding(const Counterpart& pair);

  void Absorb(const Chunk& chunk);
  void Merge(const FloatRounding& later);

  const PairSums& sums() const { return sums_; }
  const std::optional<ValuePair>& first_offender() const { return first_offender_; }

  // Whether no value breaks the rule. A merge is another matter, since PEFT may add in half
  // precision: that holds if it is near, and nearer than the base. It may read both again.
  bool Holds(const Counterpart& pair) const;

 private:
  template <class Value>
  void SeekOffender(const Chunk& chunk);
  bool IsNearEnough(double value, double source) const;

  DType subject_;
  DType source_;
  DType rounded_to_;
  bool is_computed_;
  PairSums sums_;
  std::optional<ValuePair> first_offender_;
};

// The largest relative error of rounding to a float type: 2^-8 for BF16.
double UnitRoundoff(DType dtype);

}  // namespace ckptest::detail
