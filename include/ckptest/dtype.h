// The types in which a tensor's values are stored.
#pragma once

#include <iosfwd>
#include <string_view>

namespace ckptest {

// Each enumerator is `k` and the type's Name(). Later releases add values at the end.
// clang-format off
enum class DType {
  kUnknown,  // A type that this release does not know. Reading such a tensor throws.
  kF64, kF32, kF16, kBF16,
  kF8_E4M3, kF8_E5M2, kF8_E4M3FNUZ, kF8_E5M2FNUZ, kF8_E8M0, kF6_E2M3, kF6_E3M2, kF4,
  kC32, kC64, kC128,
  kI64, kI32, kI16, kI8, kU64, kU32, kU16, kU8, kBOOL,
  // ggml's block types.
  kQ1_0, kQ2_0, kQ4_0, kQ4_1, kQ5_0, kQ5_1, kQ8_0, kQ8_1,
  kQ2_K, kQ3_K, kQ4_K, kQ5_K, kQ6_K, kQ8_K,
  kIQ1_S, kIQ1_M, kIQ2_XXS, kIQ2_XS, kIQ2_S, kIQ3_XXS, kIQ3_S, kIQ4_NL, kIQ4_XS,
  kTQ1_0, kTQ2_0, kMXFP4, kNVFP4,
};
// clang-format on

// As safetensors and ggml spell it: "BF16", "F8_E4M3", "Q4_K".
std::string_view Name(DType dtype);

// Accepts any letter case, so that ggml_type_name() fits. Throws UsageError for an unknown name.
DType ParseDType(std::string_view name);

std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace ckptest
