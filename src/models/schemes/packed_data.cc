#include "models/schemes/packed_data.h"

#include <algorithm>
#include <optional>
#include <set>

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

std::string DequantiseCall(Voice voice) {
  return Say(voice, "use Dequantized(checkpoint)", "add --dequantize");
}

}  // namespace

bool IsPackedData(const Tensor& tensor) {
  const std::optional<Origin>& origin = DataOf(tensor).origin;
  if (!origin || !MayBePacked(tensor)) return false;
  return IsPackedUnder(origin->name, tensor, [&](const std::string& name) {
    return origin->artifact && std::ranges::binary_search(origin->artifact->tensor_names, name);
  });
}

bool IsPackedData(const Checkpoint& checkpoint, std::string_view name, const Tensor& tensor) {
  if (!MayBePacked(tensor)) return false;
  const auto is_in_view = [&](const std::string& other) { return checkpoint.contains(other); };
  return IsPackedUnder(name, tensor, is_in_view) || IsPackedData(tensor);
}

bool HasSchemeThatOtherLacks(const Checkpoint& checkpoint, std::span<const std::string> other) {
  std::set<std::string_view> other_leaves;
  for (const std::string& name : other) other_leaves.insert(LeafOf(name));
  return std::ranges::any_of(DataOf(checkpoint).entries, [&](const CheckpointEntry& entry) {
    if (entry.make || other_leaves.contains(LeafOf(entry.name))) return false;
    if (IsPackedData(checkpoint, entry.name, entry.tensor)) return true;
    const std::optional<Companion> companion = FindCompanion(checkpoint, entry.name, entry.tensor);
    return companion && companion->role != CompanionRole::kOther && !companion->payload.empty();
  });
}

std::string PackedDataLine(Voice voice) {
  return Line(
      Cat("no tolerance applies to packed data; to dequantise it, ", DequantiseCall(voice)));
}

std::string PackedDataInLockLine(Voice voice) {
  return PackedDataLine(voice) + ", and make the lock in the same way";
}

std::string SchemeLine(Voice voice) {
  return Line(Cat("one side has the tensors of a quantisation scheme; to dequantise it, ",
                  DequantiseCall(voice)));
}

std::string OneSidedSchemeLine(const Checkpoint& left, const Checkpoint& right, Voice voice) {
  const bool is_one_sided =
      HasSchemeThatOtherLacks(left, right.names()) || HasSchemeThatOtherLacks(right, left.names());
  return is_one_sided ? SchemeLine(voice) : "";
}

}  // namespace ckptest::detail
