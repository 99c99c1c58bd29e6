// Values that were cut off at the ends of a type's range, as a saturating cast does.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "diagnosis/causes.h"
#include "diagnosis/rounding.h"
#include "dtypes/dtype_table.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

struct TypeRange {
  DType dtype;
  double lowest;
  double highest;
};

constexpr double kLargestF32 = std::numeric_limits<float>::max();

// Where two of them fit equally well, the first is the likelier.
constexpr TypeRange kTypeRanges[] = {
    {DType::kF16, -65504, 65504},
    {DType::kF8_E4M3, -448, 448},
    {DType::kF8_E5M2, -57344, 57344},
    {DType::kF8_E4M3FNUZ, -240, 240},
    {DType::kF8_E5M2FNUZ, -57344, 57344},
    {DType::kF6_E3M2, -28, 28},
    {DType::kF6_E2M3, -7.5, 7.5},
    {DType::kF4, -6, 6},
    {DType::kF32, -kLargestF32, kLargestF32},
    {DType::kBF16, -0x1.FEp127, 0x1.FEp127},
    {DType::kI8, -128, 127},
    {DType::kI8, -127, 127},  // As symmetric quantisers use it.
    {DType::kU8, 0, 255},
    {DType::kI16, -32768, 32767},
    {DType::kI16, -32767, 32767},
    {DType::kU16, 0, 65535},
    {DType::kI32, -0x1p31, 0x1p31 - 1},
    {DType::kU32, 0, 0x1p32 - 1},
};

// The limit may have been rounded since, on its way into the type that is stored.
bool StandsForLimit(double value, double limit, DType stored) {
  if (Info(stored).kind == DTypeKind::kQuantised) {
    return std::abs(value - limit) <= std::abs(limit) / 32;
  }
  const bool is_float = Info(stored).kind == DTypeKind::kFloat && Info(stored).block_values == 1;
  return value == limit || value == RoundedThrough(DType::kBF16, limit) ||
         value == TruncatedToBF16(limit) || (is_float && value == RoundedThrough(stored, limit));
}

bool IsCutOff(ActualAndReference found, const TypeRange& range, DType stored) {
  const double limit = std::clamp(found.reference, range.lowest, range.highest);
  return limit != found.reference && StandsForLimit(found.actual, limit, stored);
}

// A value is seldom 65504 by chance, but it may well be 6, and a counter may be 255.
std::int64_t CutValuesNeeded(const Inquiry& inquiry, const TypeRange& range) {
  if (range.dtype == inquiry.suspect().actual.dtype() && inquiry.size() >= 16) return 0;
  return range.highest > (inquiry.size() >= 16 ? 100 : 1000) ? 1 : 3;
}

// Lost values cannot be put back, so the reference is clamped too.
void TryRange(Inquiry& inquiry, const TypeRange& range) {
  const DType stored = inquiry.suspect().actual.dtype();
  const ValuePair& worst = inquiry.worst();
  const ActualAndReference at_worst = {worst.actual.nearest(), worst.reference.nearest()};
  if (!IsCutOff(at_worst, range, stored)) return;

  Trial trial;
  std::int64_t cut_values = 0;
  const auto add = [&](ActualAndReference found) {
    const bool is_cut = IsCutOff(found, range, stored);
    cut_values += is_cut && found.actual != 0 ? 1 : 0;  // Zeros have many other causes.
    trial.Add(found,
              {found.actual,
               is_cut ? found.actual : std::clamp(found.reference, range.lowest, range.highest)});
  };
  const Sample& proof = inquiry.Proof();
  for (std::size_t i = 0; i < proof.size(); ++i) add({proof.actual[i], proof.reference[i]});
  if (std::ranges::count(proof.positions, worst.position) == 0) add(at_worst);

  // The few values that were cut may lie outside the sample. So it cannot be asked to hold the
  // whole tensor's error, only to show that little else is wrong.
  const PairSums& left = trial.after();
  if (cut_values < CutValuesNeeded(inquiry, range) || !trial.Promising() || !trial.HelpsMost() ||
      !IsRecognisable(left.distance()) ||
      left.diff_squares / left.count > kRemainingSquares * inquiry.mean_square_error()) {
    return;
  }
  inquiry.Propose(Cause::kClamped,
                  Cat("values are clamped to the range of ", Name(range.dtype), ", ",
                      Figure(range.lowest, 10), " to ", Figure(range.highest, 10)),
                  trial);
}

}  // namespace

void TryClamped(Inquiry& inquiry) {
  // Clamping takes more from the squared norm than it adds to the squared error. Garbage does not.
  const PairSums& sums = inquiry.sums();
  if (!sums.finite() || sums.reference_squares - sums.actual_squares < sums.diff_squares / 2)
    return;
  for (const bool is_stored : {true, false}) {
    for (const TypeRange& range : kTypeRanges) {
      if (is_stored == (range.dtype == inquiry.suspect().actual.dtype())) TryRange(inquiry, range);
    }
  }
}

}  // namespace ckptest::detail
