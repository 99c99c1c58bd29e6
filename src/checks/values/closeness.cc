#include "checks/values/closeness.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tensor/pieces.h"

namespace ckptest::detail {
namespace {

Closeness TorchDefaults(DType dtype) {
  if (dtype == DType::kF16 || dtype == DType::kC32) return {.rtol = 1e-3, .atol = 1e-5};
  if (dtype == DType::kBF16) return {.rtol = 1.6e-2, .atol = 1e-5};
  if (dtype == DType::kF64 || dtype == DType::kC128) return {.rtol = 1e-7, .atol = 1e-7};
  if (dtype == DType::kF32 || dtype == DType::kC64 || Info(dtype).kind == DTypeKind::kQuantised) {
    return {.rtol = 1.3e-6, .atol = 1e-5};
  }
  return {.rtol = 0, .atol = 0};
}

void KeepIfWorst(const DistantElement& element, std::vector<DistantElement>& worst) {
  const auto is_further = [](const DistantElement& left, const DistantElement& right) {
    return left.error - left.allowed > right.error - right.allowed;
  };
  if (worst.size() == DistantElements::kKept) {
    if (!is_further(element, worst.back())) return;
    worst.pop_back();
  }
  worst.insert(std::upper_bound(worst.begin(), worst.end(), element, is_further), element);
}

template <class Value>
void CountDistant(std::int64_t first, std::span<const Value> a, std::span<const Value> r,
                  DistantElements& found) {
  const bool is_complex = Info(found.actual).kind == DTypeKind::kComplex;
  const double rtol = *found.closeness.rtol;
  const double atol = *found.closeness.atol;
  for (std::size_t i = 0; i < a.size(); i += is_complex ? 2 : 1) {
    const double error =
        is_complex ? std::hypot(a[i] - r[i], a[i + 1] - r[i + 1]) : std::abs(a[i] - r[i]);
    const double real = ExactValue(r[i]).nearest();
    const double allowed =
        atol +
        rtol * (is_complex ? std::hypot(real, ExactValue(r[i + 1]).nearest()) : std::abs(real));
    if (error <= allowed && std::isfinite(error)) continue;
    if (a[i] == r[i] && (!is_complex || a[i + 1] == r[i + 1])) continue;
    ++found.count;
    const bool is_finite = std::isfinite(error);
    KeepIfWorst(
        {first + static_cast<std::int64_t>(i), a[i], r[i],
         is_finite ? error : std::numeric_limits<double>::infinity(), is_finite ? allowed : 0},
        found.worst);
  }
}

}  // namespace

void Validate(const Closeness& closeness) {
  if (closeness.rtol.has_value() != closeness.atol.has_value()) {
    throw UsageError("give both rtol and atol, or neither for the defaults");
  }
  for (const double bound : {closeness.rtol.value_or(0), closeness.atol.value_or(0)}) {
    if (!(bound >= 0 && std::isfinite(bound))) {
      throw UsageError("rtol and atol must be finite and not negative");
    }
  }
}

Closeness ResolveCloseness(const Closeness& closeness, DType actual, DType reference) {
  if (closeness.rtol) return closeness;
  const Closeness left = TorchDefaults(actual);
  const Closeness right = TorchDefaults(reference);
  return {.rtol = std::max(left.rtol, right.rtol), .atol = std::max(left.atol, right.atol)};
}

void DistantElements::Absorb(const Chunk& chunk) {
  const auto count_distant = [&](std::int64_t first, auto a, auto r) {
    CountDistant(first, a, r, *this);
  };
  const auto is_long = [](DType dtype) { return dtype == DType::kI64 || dtype == DType::kU64; };
  if (is_long(actual) || is_long(reference)) {
    ForEachPiecePair<ExactValue>(actual, reference, chunk, count_distant);
  } else {
    ForEachPiecePair<double>(actual, reference, chunk, count_distant);
  }
}

void DistantElements::Merge(const DistantElements& later) {
  count += later.count;
  for (const DistantElement& element : later.worst) KeepIfWorst(element, worst);
}

}  // namespace ckptest::detail
