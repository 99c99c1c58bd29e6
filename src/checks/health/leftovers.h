// Parameters that were allocated and never written, as a new head can be. They hold whatever the
// heap held: addresses, small integers and text. There is no sound part to judge those by, so the
// limits here are absolute.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "checks/health/survey.h"
#include "ckptest/tensor.h"

namespace ckptest::detail {

struct Leftovers {
  enum class Sign { kAddresses, kHuge, kTiny };

  Sign sign;
  double largest = 0;
};

// Whether the first bytes of a tensor of floats hold pointers of a 64-bit process.
bool StartsWithAddresses(std::span<const std::byte> bytes);

// For a tensor of floats of 16 bits or more, given what StartsWithAddresses said of it.
std::optional<Leftovers> FindLeftovers(const Tensor& tensor, const ValueSurvey& survey,
                                       bool has_addresses);

}  // namespace ckptest::detail
