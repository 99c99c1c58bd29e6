#include "checks/health/leftovers.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "checks/health/profile.h"

namespace ckptest::detail {
namespace {

// No trained value is this large, and no trained tensor is this small throughout.
constexpr double kHugeParameter = 1e9;
constexpr double kTinyParameter = 1e-30;

// No matrix is this large throughout. Random bits reach it even in F16, which holds nothing huge.
constexpr double kHugeTypicalPeak = 8192;

constexpr std::size_t kBytesSearchedForAddresses = 4096;
constexpr std::uint32_t kNoSignBit = 0x7FFFFFFF;

// Where Linux puts the heap and mapped memory, on x86-64 and on ARM.
bool IsTopOfAddress(std::uint32_t top) {
  return top <= 0xFFFF && ((top >= 0x5500 && top < 0x6600) || (top >= 0x7000 && top < 0x8000) ||
                           top == 0xAAAA || top == 0xAAAB || top == 0xFFFF);
}

std::uint32_t HalfOfAddress(std::span<const std::byte> bytes, std::size_t at) {
  std::uint32_t half = 0;
  std::memcpy(&half, bytes.data() + at, sizeof half);
  return half;
}

}  // namespace

bool StartsWithAddresses(std::span<const std::byte> bytes) {
  const std::size_t size = std::min(bytes.size(), kBytesSearchedForAddresses) / 8 * 8;
  std::uint32_t suspects = 0;
  for (std::size_t at = 0; at < size; at += 4) {
    suspects += HalfOfAddress(bytes, at) - 1 < 0xFFFF ? 1 : 0;
  }
  if (suspects == 0) return false;  // As nearly always, which the loop above finds quickly.

  int words = 0;
  int addresses = 0;
  int aligned = 0;
  int decayed = 0;  // Weights that decay to subnormals have either sign, and fall in either half.
  for (std::size_t at = 0; at < size; at += 8) {
    const std::uint32_t bottom = HalfOfAddress(bytes, at);
    const std::uint32_t top = HalfOfAddress(bytes, at + 4);
    if (bottom == 0 && top == 0) continue;
    ++words;
    if (IsTopOfAddress(top) && bottom > 0xFFFF) {
      ++addresses;
      aligned += bottom % 8 == 0 ? 1 : 0;
    } else if (top != 0 &&
               (IsTopOfAddress(bottom & kNoSignBit) || IsTopOfAddress(top & kNoSignBit))) {
      ++decayed;
    }
  }
  // The allocator scrambles the low bits of its own links, which may be all that a bias holds.
  return (aligned >= 2 && aligned > 4 * decayed) || (addresses > 0 && words <= 4 && decayed == 0);
}

std::optional<Leftovers> FindLeftovers(const Tensor& tensor, const ValueSurvey& survey,
                                       bool has_addresses) {
  const TensorProfile& profile = survey.profile();
  const double largest = survey.peaks().largest();
  if (has_addresses) return Leftovers{Leftovers::Sign::kAddresses, largest};
  // Attention masks are often called "bias".
  if (!profile.is_parameter || (survey.mask_like() && profile.role == TensorRole::kMayBeZero)) {
    return std::nullopt;
  }
  if (largest > 0 && largest < kTinyParameter) return Leftovers{Leftovers::Sign::kTiny, largest};
  if (largest < kHugeTypicalPeak) return std::nullopt;
  const bool has_rows = tensor.shape().size() > 1;  // Some norms have weights in the thousands.
  const bool is_huge = largest >= kHugeParameter ||
                       (tensor.dtype() == DType::kF16 && profile.is_weight() && has_rows) ||
                       (profile.is_matrix && survey.peaks().typical() >= kHugeTypicalPeak);
  return is_huge ? std::optional(Leftovers{Leftovers::Sign::kHuge, largest}) : std::nullopt;
}

}  // namespace ckptest::detail
