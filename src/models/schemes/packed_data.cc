#include "models/schemes/packed_data.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "dtypes/dtype_table.h"
#include "models/schemes/layer.h"
#include "models/schemes/scale_conventions.h"
#include "models/schemes/scheme.h"
#include "tensor/data.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// An I8 weight holds numbers, unless it is DeepSeek-V4's pairs of FP4 or its name says otherwise.
bool PacksEvenAsI8(const Convention& convention) {
  return convention.companion == "scale" ||
         (!convention.payload.empty() && LeafOf(convention.payload) != "weight" &&
          convention.payload != "_weight");
}

template <class Exists>
bool IsPackedUnder(std::string_view name, const Tensor& tensor, const Exists& exists) {
  const TensorData& data = DataOf(tensor);
  const bool is_integer = Info(data.dtype).kind == DTypeKind::kInteger;
  const bool is_i8 = data.dtype == DType::kI8;
  const std::string_view leaf = LeafOf(name);
  if (is_integer && (leaf == "qweight" || leaf == "weight_packed")) return true;
  const bool is_unsigned = data.dtype == DType::kU8 || data.dtype == DType::kU32;
  if (is_unsigned && data.shape.size() >= 2 && (leaf == "weight" || leaf.ends_with("_blocks"))) {
    return true;
  }
  return std::ranges::any_of(Conventions(), [&](const Convention& convention) {
    if (!is_integer && convention.payload_type != PayloadType::kFlattened) return false;
    if (convention.IsForActivations()) return false;
    if (convention.FitsPayload(tensor) && (!is_i8 || PacksEvenAsI8(convention))) {
      if (const auto companion = convention.CompanionOf(name); companion && exists(*companion)) {
        return true;
      }
    }
    const auto payload = is_integer && !is_i8 ? convention.PayloadOf(name) : std::nullopt;
    return payload && (convention.IsProvedByName(tensor) || exists(*payload));
  });
}

bool MayBePacked(const Tensor& tensor) {
  return Info(tensor.dtype()).kind == DTypeKind::kInteger || MayBeFlattenedCodes(tensor);
}

bool IsInItsFile(const Origin& origin, const std::string& name) {
  return origin.artifact && std::ranges::binary_search(origin.artifact->tensor_names, name);
}

std::string DequantiseCall(Voice voice) {
  return Say(voice, "use Dequantized(checkpoint)", "add --dequantize");
}

std::string SchemeLine(Voice voice) {
  return Line(Cat("one side has the tensors of a quantisation scheme; to dequantise it, ",
                  DequantiseCall(voice)));
}

std::set<std::string_view> LeavesOf(std::span<const std::string> names) {
  std::set<std::string_view> leaves;
  for (const std::string& name : names) leaves.insert(LeafOf(name));
  return leaves;
}

bool HasSchemeThatOtherLacks(const Checkpoint& checkpoint, std::span<const std::string> other) {
  const std::set<std::string_view> other_leaves = LeavesOf(other);
  return std::ranges::any_of(DataOf(checkpoint).entries, [&](const CheckpointEntry& entry) {
    if (entry.make || other_leaves.contains(LeafOf(entry.name))) return false;
    const Tensor tensor = entry.Resolve();
    if (IsPackedData(checkpoint, entry.name, tensor)) return true;
    const std::optional<Companion> companion = FindCompanion(checkpoint, entry.name, tensor);
    return companion && companion->role != CompanionRole::kOther && !companion->payload.empty();
  });
}

// Whether a view has kept a payload without its scale, and the other side has plain values there.
bool HasPayloadAgainstValues(const Checkpoint& checkpoint, const Checkpoint& other) {
  return std::ranges::any_of(DataOf(checkpoint).entries, [&](const CheckpointEntry& entry) {
    const CheckpointEntry* theirs = DataOf(other).Find(entry.name);
    if (entry.make || theirs == nullptr || theirs->make) return false;
    const Tensor tensor = entry.Resolve();
    const TensorData& data = DataOf(tensor);
    if (!data.origin || data.dtype == theirs->Resolve().dtype()) return false;
    return std::ranges::any_of(ScaleNamesOf(data.origin->name, data.dtype),
                               std::bind_front(IsInItsFile, std::cref(*data.origin)));
  });
}

}  // namespace

bool IsPackedData(const Checkpoint& checkpoint, std::string_view name, const Tensor& tensor) {
  if (!MayBePacked(tensor)) return false;
  const auto is_in_view = [&](const std::string& other) { return checkpoint.contains(other); };
  if (IsPackedUnder(name, tensor, is_in_view)) return true;
  const std::optional<Origin>& origin = DataOf(tensor).origin;
  return origin &&
         IsPackedUnder(origin->name, tensor, std::bind_front(IsInItsFile, std::cref(*origin)));
}

std::string PackedDataAdvice(Voice voice) {
  return Cat("no tolerance applies to packed data; to dequantise it, ", DequantiseCall(voice));
}

std::string OneSidedSchemeLine(const Checkpoint& left, const Checkpoint& right, Voice voice) {
  const auto has_scheme = [](const Checkpoint& side, const Checkpoint& other) {
    return HasSchemeThatOtherLacks(side, other.names()) || HasPayloadAgainstValues(side, other);
  };
  return has_scheme(left, right) || has_scheme(right, left) ? SchemeLine(voice) : "";
}

std::string OneSidedSchemeLine(const Checkpoint& checkpoint, std::span<const std::string> locked,
                               Voice voice) {
  if (HasSchemeThatOtherLacks(checkpoint, locked)) return SchemeLine(voice);
  const std::vector<std::string> names = checkpoint.names();
  const std::set<std::string_view> leaves = LeavesOf(names);
  const bool lock_has_scheme = std::ranges::any_of(locked, [&](const std::string& name) {
    if (leaves.contains(LeafOf(name))) return false;
    const std::optional<Companion> companion = AsLoneCompanion(name, DType::kF32);
    return companion && companion->role == CompanionRole::kScale;
  });
  if (!lock_has_scheme) return "";
  return Line(Cat("the lock has the tensors of a quantisation scheme; to lock their values, ",
                  DequantiseCall(voice)));
}

}  // namespace ckptest::detail
