#include "models/schemes/scale_conventions.h"

#include <algorithm>
#include <utility>

#include "dtypes/dtype_table.h"
#include "models/schemes/scheme.h"

namespace ckptest::detail {
namespace {

// U8 scales are powers of two, except NVFP4's. Those alone scale 16 nibbles each.
DType EncodingOfScaleBytes(const Tensor& scales, const Tensor& payload) {
  const std::int64_t payload_bytes = Info(payload.dtype()).BytesOf(payload.size());
  return payload_bytes == 8 * scales.size() ? DType::kF8_E4M3 : DType::kF8_E8M0;
}

bool HoldsScaleBytes(const Convention& convention, DType dtype) {
  return dtype == DType::kU8 && convention.part == Part::kScale &&
         !convention.companion.ends_with("absmax");
}

// An unknown type counts, so that checking it throws. Integer zero points have nothing to check.
bool HoldsFloats(DType dtype) {
  return dtype == DType::kUnknown || Info(dtype).kind == DTypeKind::kFloat;
}

CompanionRole RoleOf(Part part) {
  if (part == Part::kScale) return CompanionRole::kScale;
  const bool is_scale = part == Part::kSecondScale || part == Part::kActivationScale;
  return is_scale ? CompanionRole::kExtraScale : CompanionRole::kOther;
}

std::optional<Companion> WithoutPayload(const Convention& convention, DType dtype) {
  if (convention.part == Part::kDescriptor) return std::nullopt;
  const CompanionRole role = RoleOf(convention.part);
  if (HoldsScaleBytes(convention, dtype)) return Companion{role, DType::kF8_E8M0, {}};
  if (HoldsFloats(dtype)) return Companion{role, dtype, {}};
  return std::nullopt;
}

}  // namespace

std::optional<Companion> FindCompanion(const Checkpoint& checkpoint, std::string_view name,
                                       const Tensor& tensor) {
  std::optional<Companion> by_name_alone;
  for (const Convention& convention : Conventions()) {
    if (!name.ends_with(convention.companion)) continue;
    std::optional<std::string> payload_name = convention.PayloadOf(name);
    std::optional<Companion> companion = WithoutPayload(convention, tensor.dtype());
    if (!payload_name || !companion) continue;
    if (!by_name_alone && convention.IsProvedByName(tensor)) by_name_alone = companion;

    if (!checkpoint.contains(*payload_name)) continue;
    const Tensor payload = checkpoint.at(*payload_name);
    if (!convention.FitsPayload(payload)) continue;
    companion->payload = std::move(*payload_name);
    if (tensor.dtype() == DType::kU8) companion->encoding = EncodingOfScaleBytes(tensor, payload);
    return companion;
  }
  return by_name_alone;
}

std::optional<Companion> AsLoneCompanion(std::string_view name, DType dtype) {
  for (const Convention& convention : Conventions()) {
    if (convention.naming == Naming::kCommon || !name.ends_with(convention.companion)) continue;
    if (!convention.PayloadOf(name)) continue;
    // Only the payload tells which kind of bytes MLX has stored.
    if (convention.companion == "scales" && dtype == DType::kU8) continue;
    if (auto companion = WithoutPayload(convention, dtype)) return companion;
  }
  return std::nullopt;
}

std::string PayloadOrOwnName(const std::vector<std::string>& sorted_names,
                             const std::string& name) {
  for (const Convention& convention : Conventions()) {
    if (!name.ends_with(convention.companion)) continue;
    const std::optional<std::string> payload = convention.PayloadOf(name);
    if (payload && std::ranges::binary_search(sorted_names, *payload)) return *payload;
  }
  return name;
}

std::vector<std::string> ScaleNamesOf(std::string_view name, DType dtype) {
  std::vector<std::string> names;
  for (const Convention& convention : Conventions()) {
    if (convention.part != Part::kScale || !convention.FitsPayload(dtype)) continue;
    std::optional<std::string> scale = convention.CompanionOf(name);
    if (!scale) continue;
    if (std::ranges::find(names, *scale) == names.end()) names.push_back(std::move(*scale));
  }
  if (!names.empty() && AsLoneCompanion(name, dtype))
    return {};  // NVFP4's scales are F8 themselves.
  return names;
}

bool IsPayload(const Checkpoint& checkpoint, std::string_view name, DType dtype) {
  const bool is_integer = Info(dtype).kind == DTypeKind::kInteger;
  const auto shows_it = [&](const Convention& convention) {
    if (!convention.FitsPayload(dtype)) return false;
    const std::optional<std::string> companion = convention.CompanionOf(name);
    if (!companion) return false;
    // Most integer tensors of no particular name are indices or masks.
    const bool is_likely = !is_integer || !convention.payload.empty();
    return (convention.part == Part::kScale && is_likely) || checkpoint.contains(*companion);
  };
  return dtype == DType::kNVFP4 ||
         (std::ranges::any_of(Conventions(), shows_it) && !AsLoneCompanion(name, dtype));
}

}  // namespace ckptest::detail
