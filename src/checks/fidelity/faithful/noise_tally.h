// The accumulator that holds a quantised tensor to its Noise: as a whole, and each row and each
// expert by itself.
#pragma once

#include <cstdint>
#include <map>

#include "checks/fidelity/faithful/noise.h"
#include "measure/pair_sums.h"
#include "tensor/scan.h"

namespace ckptest::detail {

// The error of some values, beside what is allowed. Both are relative to the source.
struct Deviation {
  double relerr = 0;
  double bound = 0;

  bool holds() const { return relerr <= bound; }
  double excess() const { return relerr == 0 ? 0 : relerr / bound; }
};

// The rows, or the experts, that are out of bounds.
struct PartFailures {
  std::int64_t parts = 0;  // That were judged.
  std::int64_t count = 0;
  std::int64_t worst = -1;
  Deviation worst_deviation;
  double largest_error = 0;  // A sum of squares.
  bool is_worst_zero = false;
  bool are_all_sparable = true;

  void Merge(const PartFailures& later);
};

struct NoisePlan {
  DType subject;
  DType source;  // F32, F16 or BF16.
  Noise noise;
  double whole_peak = 0;  // For Noise::kWholeTensor.
  std::int64_t size = 0;
  std::int64_t row = 0;      // Values in each, or 0 if they are not judged.
  std::int64_t expert = 0;   // The same. It is a multiple of `row`.
  double row_allowance = 1;  // A row may have this many times the error of the whole.
  bool spares_rows = false;  // A row that fails as GPTQ makes some fail is left out of the whole.
};

class NoiseTally {
 public:
  explicit NoiseTally(const NoisePlan& plan) : plan_(plan) {}

  void Absorb(const Chunk& chunk);
  void Merge(const NoiseTally& later);

  // A sample leaves parts open. This judges each expert by the rows that were seen whole.
  void Close();

  const NoisePlan& plan() const { return plan_; }
  const PairSums& sums() const { return sums_; }
  Deviation whole() const { return DeviationOf(total_, 1, true); }
  const PartFailures& rows() const { return rows_; }
  const PartFailures& experts() const { return experts_; }

 private:
  struct Squares {
    std::int64_t count = 0;
    double error = 0;
    double subject = 0;
    double source = 0;
    double peaks = 0;  // Of each value's group.
    double largest = 0;

    void Merge(const Squares& later);
    bool is_sparable() const;
  };

  // The parts that have been seen only in part, by their numbers.
  using OpenParts = std::map<std::int64_t, Squares>;

  // Whether `part` now has all of its `size` values. If not, it is kept for later.
  static bool Complete(OpenParts& open, std::int64_t index, std::int64_t size, Squares& part);
  void AddToRow(std::int64_t index, Squares part);
  void AddRow(std::int64_t index, Squares part);
  void AddToExpert(std::int64_t index, Squares part);
  bool Judge(const Squares& part, std::int64_t index, double allowance,
             PartFailures& failures) const;
  Deviation DeviationOf(const Squares& part, double allowance, bool is_whole = false) const;
  std::int64_t row_values() const { return plan_.row > 0 ? plan_.row : plan_.size; }

  NoisePlan plan_;
  PairSums sums_;
  Squares total_;
  OpenParts open_rows_;
  OpenParts open_experts_;
  PartFailures rows_;
  PartFailures experts_;
};

}  // namespace ckptest::detail
