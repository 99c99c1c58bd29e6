#include "models/schemes/scale_conventions.h"

#include <algorithm>

#include "dtypes/dtype_table.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// The dtypes that a convention's payload may have.
enum class PayloadType {
  kNarrowFloat,  // F8, F6 or F4.
  kInteger,      // Often several values to an element.
  kNarrowFloatOrInteger,
  kBytes,  // U8.
  kAny,    // bitsandbytes can label its packed bytes as floats.
  kNVFP4,
};

// Whether the companion's name is proof enough, or a plain parameter might have it too.
enum class Naming { kDistinctive, kNeedsPayload };

// Two names that differ in their endings. An ending starts at a dot or at the start of the name,
// unless the companion's begins with an underscore.
struct Convention {
  std::string_view payload;
  PayloadType payload_type;
  std::string_view companion;
  CompanionRole role;
  Naming naming;
};

std::span<const Convention> Conventions() {
  using enum PayloadType;
  using enum CompanionRole;
  using enum Naming;
  static constexpr Convention kTable[] = {
      // FP8 by tensor, channel or block; INT8; ModelOpt's NVFP4.
      {"weight", kNarrowFloatOrInteger, "weight_scale", kScale, kDistinctive},
      {"weight", kNarrowFloatOrInteger, "weight_scale_inv", kScale, kDistinctive},
      {"weight", kNarrowFloatOrInteger, "weight_scale_2", kExtraScale, kDistinctive},
      {"weight", kNarrowFloatOrInteger, "input_scale", kExtraScale, kNeedsPayload},
      {"weight", kNarrowFloatOrInteger, "k_scale", kExtraScale, kNeedsPayload},
      {"weight", kNarrowFloatOrInteger, "v_scale", kExtraScale, kNeedsPayload},
      {"weight", kNarrowFloatOrInteger, "weight_zero_point", kOther, kDistinctive},
      // The same for stacked experts, which are not called "weight".
      {"", kNarrowFloat, "_scale", kScale, kNeedsPayload},
      {"", kNarrowFloat, "_scale_inv", kScale, kNeedsPayload},
      {"", kNarrowFloatOrInteger, "_weight_scale", kScale, kNeedsPayload},
      {"", kNarrowFloatOrInteger, "_weight_scale_2", kExtraScale, kNeedsPayload},
      {"", kNarrowFloatOrInteger, "_input_scale", kExtraScale, kNeedsPayload},
      {"_weight", kNarrowFloatOrInteger, "_weight_scale", kScale, kNeedsPayload},
      {"_weight", kNarrowFloatOrInteger, "_weight_scale_2", kExtraScale, kNeedsPayload},
      {"_weight", kNarrowFloatOrInteger, "_input_scale", kExtraScale, kNeedsPayload},
      // ComfyUI.
      {"weight", kNarrowFloat, "scale_weight", kScale, kDistinctive},
      {"weight", kNarrowFloat, "scale_input", kExtraScale, kNeedsPayload},
      // GPTQ and AWQ.
      {"qweight", kInteger, "scales", kScale, kNeedsPayload},
      // compressed-tensors.
      {"weight_packed", kInteger, "weight_scale", kScale, kDistinctive},
      {"weight_packed", kInteger, "weight_global_scale", kExtraScale, kDistinctive},
      {"weight_packed", kInteger, "input_global_scale", kExtraScale, kDistinctive},
      {"weight_packed", kInteger, "input_scale", kExtraScale, kNeedsPayload},
      // bitsandbytes. A nested absmax holds codes, and nested_absmax their scales.
      {"weight", kInteger, "SCB", kScale, kDistinctive},
      {"weight", kBytes, "weight.absmax", kScale, kDistinctive},
      {"weight", kAny, "weight.nested_absmax", kExtraScale, kDistinctive},
      {"weight", kAny, "weight.quant_map", kOther, kDistinctive},
      {"weight", kAny, "weight.nested_quant_map", kOther, kDistinctive},
      // gpt-oss's MXFP4.
      {"_blocks", kBytes, "_scales", kScale, kNeedsPayload},
      {"blocks", kBytes, "scales", kScale, kNeedsPayload},
      // MLX.
      {"weight", kInteger, "scales", kScale, kNeedsPayload},
      {"weight", kInteger, "biases", kOther, kNeedsPayload},
      // GGUF keeps the second level of NVFP4's scales outside the blocks.
      {"weight", kNVFP4, "scale", kExtraScale, kNeedsPayload},
      {"weight", kNVFP4, "input_scale", kExtraScale, kNeedsPayload},
  };
  return kTable;
}

bool IsPayloadOf(const Convention& convention, DType dtype) {
  const DTypeInfo& info = Info(dtype);
  const bool narrow = info.kind == DTypeKind::kFloat && info.block_bytes <= info.block_values;
  const bool integer = info.kind == DTypeKind::kInteger && info.block_bytes <= 4;
  switch (convention.payload_type) {
    case PayloadType::kNarrowFloat:
      return narrow;
    case PayloadType::kInteger:
      return integer;
    case PayloadType::kNarrowFloatOrInteger:
      return narrow || integer;
    case PayloadType::kBytes:
      return dtype == DType::kU8;
    case PayloadType::kNVFP4:
      return dtype == DType::kNVFP4;
    default:
      return true;
  }
}

// What comes before `ending`, which is one of the convention's two.
std::optional<std::string_view> StemOf(std::string_view name, std::string_view ending,
                                       const Convention& convention) {
  if (!name.ends_with(ending)) return std::nullopt;
  name.remove_suffix(ending.size());
  const bool at_boundary = name.empty() || name.ends_with('.');
  if (!at_boundary && !convention.companion.starts_with('_')) return std::nullopt;
  return name;
}

// U8 scales are powers of two, except NVFP4's. Those alone scale 16 nibbles each.
DType EncodingOfScaleBytes(const Tensor& scales, const Tensor& payload) {
  const std::int64_t payload_bytes = Info(payload.dtype()).BytesOf(payload.size());
  return payload_bytes == 8 * scales.size() ? DType::kF8_E4M3 : DType::kF8_E8M0;
}

bool HoldsScaleBytes(const Convention& convention, DType dtype) {
  return dtype == DType::kU8 && convention.role == CompanionRole::kScale &&
         !convention.companion.ends_with("absmax");
}

// An unknown type counts, so that checking it throws. Integer zero points have nothing to check.
bool HoldsFloats(DType dtype) {
  return dtype == DType::kUnknown || Info(dtype).kind == DTypeKind::kFloat;
}

std::optional<Companion> WithoutPayload(const Convention& convention, DType dtype) {
  if (HoldsScaleBytes(convention, dtype)) return Companion{convention.role, DType::kF8_E8M0, {}};
  if (HoldsFloats(dtype)) return Companion{convention.role, dtype, {}};
  return std::nullopt;
}

}  // namespace

std::optional<Companion> FindCompanion(const Checkpoint& checkpoint, std::string_view name,
                                       const Tensor& tensor) {
  std::optional<Companion> by_name_alone;
  for (const Convention& convention : Conventions()) {
    const auto stem = StemOf(name, convention.companion, convention);
    if (!stem) continue;
    std::optional<Companion> companion = WithoutPayload(convention, tensor.dtype());
    if (!companion) continue;
    if (convention.naming == Naming::kDistinctive && !by_name_alone) by_name_alone = companion;

    companion->payload = Cat(*stem, convention.payload);
    if (!checkpoint.contains(companion->payload)) continue;
    const Tensor payload = checkpoint.at(companion->payload);
    if (!IsPayloadOf(convention, payload.dtype())) continue;
    if (tensor.dtype() == DType::kU8) companion->encoding = EncodingOfScaleBytes(tensor, payload);
    return companion;
  }
  return by_name_alone;
}

std::optional<Companion> AsLoneCompanion(std::string_view name, DType dtype) {
  for (const Convention& convention : Conventions()) {
    if (!StemOf(name, convention.companion, convention)) continue;
    // Plain parameters are often called "scale", "logit_scale" or "layer_scale".
    if (convention.companion == "scale" || convention.companion == "_scale") continue;
    // Only the payload tells which kind of bytes MLX has stored.
    if (convention.companion == "scales" && dtype == DType::kU8) continue;
    if (auto companion = WithoutPayload(convention, dtype)) return companion;
  }
  return std::nullopt;
}

std::vector<std::string> ScaleNamesOf(std::string_view name, DType dtype) {
  std::vector<std::string> names;
  if (AsLoneCompanion(name, dtype)) return names;  // NVFP4's scales are F8 themselves.
  for (const Convention& convention : Conventions()) {
    if (convention.role != CompanionRole::kScale || !IsPayloadOf(convention, dtype)) continue;
    const auto stem = StemOf(name, convention.payload, convention);
    // Most integer tensors of no particular name are indices or masks.
    if (!stem || (convention.payload.empty() && Info(dtype).kind == DTypeKind::kInteger)) continue;
    std::string scale = Cat(*stem, convention.companion);
    if (std::ranges::find(names, scale) == names.end()) names.push_back(std::move(scale));
  }
  return names;
}

}  // namespace ckptest::detail
