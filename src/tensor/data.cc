#include "tensor/data.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tensor/edits.h"
#include "text/text.h"

namespace ckptest::detail {

// The one friend of Tensor and Checkpoint.
struct Access {
  template <class Value>
  static auto& Pointer(Value& value) {
    return value.data_;
  }
};

namespace {

const std::shared_ptr<const CheckpointData>& HeldBy(const Checkpoint& checkpoint) {
  if (!HoldsValue(checkpoint)) throw UsageError("this Checkpoint was never given a value");
  return Access::Pointer(checkpoint);
}

}  // namespace

Tensor CheckpointEntry::Resolve() const {
  if (!make) return table ? table->TensorAt(row) : tensor;
  TensorData data = DataOf(make());
  data.made_on_demand = true;
  return MakeTensor(std::move(data));
}

CheckpointEntry CheckpointEntry::As(std::string new_name, Tensor values) const {
  return {std::move(new_name), std::move(values), {}, 0, turn};
}

CheckpointEntry CheckpointEntry::As(std::string new_name, std::function<Tensor()> maker,
                                    int calls) const {
  return {std::move(new_name), {}, std::move(maker), calls, turn};
}

std::vector<std::size_t> StoredOrder(const CheckpointData& data) {
  std::vector<std::size_t> order(data.entries.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return data.entries[i].turn.number; });
  return order;
}

const CheckpointEntry* CheckpointData::Find(std::string_view name) const {
  const auto entry = std::partition_point(entries.begin(), entries.end(),
                                          [&](const CheckpointEntry& e) { return e.name < name; });
  return entry != entries.end() && entry->name == name ? &*entry : nullptr;
}

const TensorData& DataOf(const Tensor& tensor) {
  if (!HoldsValue(tensor)) throw UsageError("this Tensor was never given a value");
  return *Access::Pointer(tensor);
}

const CheckpointData& DataOf(const Checkpoint& checkpoint) {
  const CheckpointData& data = *HeldBy(checkpoint);
  return data.edited ? data.edited->Joined() : data;
}

Checkpoint WithEntry(const Checkpoint& checkpoint, std::string name, Tensor tensor) {
  return MakeCheckpoint({{},
                         {},
                         std::make_shared<const EditedEntries>(HeldBy(checkpoint), std::move(name),
                                                               std::move(tensor))});
}

const CheckpointEntry* FindEntry(const Checkpoint& checkpoint, std::string_view name) {
  const CheckpointData& data = *HeldBy(checkpoint);
  return data.edited ? data.edited->Find(name) : data.Find(name);
}

bool HoldsValue(const Tensor& tensor) { return Access::Pointer(tensor) != nullptr; }
bool HoldsValue(const Checkpoint& checkpoint) { return Access::Pointer(checkpoint) != nullptr; }

std::weak_ptr<const void> IdentityOf(const Tensor& tensor) { return Access::Pointer(tensor); }

std::weak_ptr<const void> IdentityOf(const Checkpoint& checkpoint) {
  return Access::Pointer(checkpoint);
}

Tensor MakeTensor(TensorData data) {
  Tensor tensor;
  Access::Pointer(tensor) = std::make_shared<const TensorData>(std::move(data));
  return tensor;
}

Checkpoint MakeCheckpoint(CheckpointData data) {
  Checkpoint checkpoint;
  Access::Pointer(checkpoint) = std::make_shared<const CheckpointData>(std::move(data));
  return checkpoint;
}

Checkpoint CheckpointInTurn(std::vector<std::pair<std::string, Tensor>> tensors, bool is_recorded) {
  CheckpointData data;
  for (std::int32_t turn = 0; auto& [name, tensor] : tensors) {
    data.entries.push_back(
        {.name = std::move(name), .tensor = std::move(tensor), .turn = {turn++, is_recorded}});
  }
  std::ranges::sort(data.entries, {}, &CheckpointEntry::name);
  return MakeCheckpoint(std::move(data));
}

TensorData DeriveFrom(const Tensor& source, DType dtype, Shape shape) {
  const TensorData& from = DataOf(source);
  TensorData data = {.dtype = dtype, .shape = std::move(shape), .unsupported = from.unsupported};
  data.not_dense = from.not_dense;
  data.made_on_demand = from.made_on_demand;
  data.origin = from.origin;
  if (data.origin) {
    data.origin->offset.reset();
    data.origin->as_stored = false;
  }
  return data;
}

void CheckpointData::AddArtifact(const std::shared_ptr<const Artifact>& artifact) {
  if (artifact && std::find(artifacts.rbegin(), artifacts.rend(), artifact) == artifacts.rend()) {
    artifacts.push_back(artifact);
  }
}

void RequireReadable(const Tensor& tensor) {
  if (!DataOf(tensor).bytes) throw ArtifactError(DataOf(tensor).unsupported);
}

const Bytes& BytesOf(const Tensor& tensor) {
  RequireReadable(tensor);
  return DataOf(tensor).bytes;
}

void RequireTensors(const Checkpoint& checkpoint, std::string_view what) {
  const CheckpointData& data = DataOf(checkpoint);
  if (!data.entries.empty()) return;
  throw UsageError(
      Cat(what, " has nothing to check: ",
          data.artifacts.empty() ? "the checkpoint" : PathText(data.artifacts[0]->path),
          " is empty, with no tensors"));
}

}  // namespace ckptest::detail
