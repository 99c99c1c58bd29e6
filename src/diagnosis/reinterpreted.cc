// The right bits under the wrong label: F16 read as BF16, or a float read as an integer.
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <set>

#include "diagnosis/causes.h"
#include "dtypes/floats.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

bool IsPlainNumber(const DTypeInfo& info) {
  return (info.kind == DTypeKind::kFloat || info.kind == DTypeKind::kInteger) &&
         info.block_values == 1;
}

// The value of type `truth` that has the bits which `value` has in type `label`.
double Relabelled(double value, DType label, DType truth) {
  std::array<std::byte, 8> bytes;
  if (Info(label).kind == DTypeKind::kFloat) {
    EncodeFloats(label, std::span(&value, 1), bytes.data());
  } else if (std::abs(value) < 0x1p64) {
    const auto magnitude = static_cast<std::uint64_t>(std::abs(value));
    bytes = std::bit_cast<decltype(bytes)>(value < 0 ? -magnitude : magnitude);
  } else {
    return std::numeric_limits<double>::quiet_NaN();
  }
  Decode(truth, bytes.data(), std::span(&value, 1));
  return value;
}

// Either side may have been cast since, so the 16-bit floats are always tried.
std::set<DType> TypesBehind(const Tensor& tensor) {
  std::set<DType> types = {DType::kF16, DType::kBF16};
  if (IsPlainNumber(Info(tensor.dtype()))) types.insert(tensor.dtype());
  return types;
}

}  // namespace

void TryReinterpreted(Inquiry& inquiry) {
  for (const DType label : TypesBehind(inquiry.suspect().actual)) {
    for (const DType truth : TypesBehind(inquiry.suspect().reference)) {
      if (label == truth || Info(label).block_bytes != Info(truth).block_bytes) continue;
      const auto undo = [=](ActualAndReference found) {
        return ActualAndReference{Relabelled(found.actual, label, truth), found.reference};
      };
      if (!inquiry.Screen(undo)) continue;
      const Trial trial = TryOnSample(inquiry.Proof(), undo);
      // Over a narrow range of values, relabelling is much like a factor or an offset.
      if (trial.ReferenceIsFlat() && trial.after().distance().relerr > 0.005) continue;
      const std::string what = Cat(Name(truth), " bits are reinterpreted as ", Name(label));
      inquiry.Conclude(Cause::kReinterpreted, what, trial,
                       trial.before().actual_squares / trial.after().actual_squares);
    }
  }
}

}  // namespace ckptest::detail
