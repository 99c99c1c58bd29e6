#include "ckptest/checkpoint.h"

#include <algorithm>
#include <ostream>
#include <utility>

#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "tensor/left_out.h"
#include "tensor/name_views.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest {

using detail::Cat;
using detail::CheckpointData;
using detail::CheckpointEntry;
using detail::DataOf;

namespace {

Checkpoint Picked(const Checkpoint& checkpoint, detail::Picks picks) {
  const CheckpointData& source = DataOf(checkpoint);
  CheckpointData data = {{}, source.artifacts};
  data.entries.reserve(picks.size());
  for (detail::Pick& pick : picks) {
    data.entries.emplace_back(source.entries[pick.index]).name = std::move(pick.name);
  }
  return detail::MakeCheckpoint(std::move(data));
}

void RequireValue(const std::string& name, const Tensor& tensor) {
  if (detail::HoldsValue(tensor)) return;
  throw UsageError(Cat("the Tensor for ", detail::Quoted(name), " was never given a value"));
}

}  // namespace

Checkpoint::Checkpoint(std::map<std::string, Tensor> tensors) {
  CheckpointData data;
  data.entries.reserve(tensors.size());
  for (auto& [name, tensor] : tensors) {
    RequireValue(name, tensor);
    if (const auto& origin = DataOf(tensor).origin) data.AddArtifact(origin->artifact);
    data.entries.push_back({name, std::move(tensor)});
  }
  *this = detail::MakeCheckpoint(std::move(data));
}

std::vector<std::string> Checkpoint::names() const {
  std::vector<std::string> names;
  names.reserve(DataOf(*this).entries.size());
  for (const CheckpointEntry& entry : DataOf(*this).entries) names.push_back(entry.name);
  return names;
}

std::vector<std::string> Checkpoint::stored_names() const {
  const CheckpointData& data = DataOf(*this);
  std::vector<std::string> names;
  for (const std::size_t index : detail::StoredOrder(data))
    names.push_back(data.entries[index].name);
  return names;
}

bool Checkpoint::contains(std::string_view name) const {
  return detail::FindEntry(*this, name) != nullptr;
}

Tensor Checkpoint::at(std::string_view name) const {
  if (const CheckpointEntry* entry = detail::FindEntry(*this, name)) return entry->Resolve();
  const CheckpointData& data = DataOf(*this);
  throw UsageError(
      Cat("no tensor is named ", detail::Quoted(name),
          data.artifacts.empty() ? "" : " in " + detail::PathText(data.artifacts[0]->path),
          detail::SuggestNames(name, names())));
}

Checkpoint Checkpoint::Under(std::string_view prefix) const {
  return Picked(*this, detail::PickUnder(names(), prefix));
}

Checkpoint Checkpoint::Select(std::string_view glob) const { return Select({glob}); }

Checkpoint Checkpoint::Select(std::initializer_list<std::string_view> globs) const {
  return Picked(*this, detail::PickMatching(names(), globs));
}

Checkpoint Checkpoint::Select(const std::vector<std::string>& globs) const {
  return Picked(*this, detail::PickMatching(names(), detail::GlobsOf(globs)));
}

Checkpoint Checkpoint::Except(std::string_view glob) const { return Except({glob}); }

Checkpoint Checkpoint::Except(std::initializer_list<std::string_view> globs) const {
  return Picked(*this, detail::PickExcept(names(), globs));
}

Checkpoint Checkpoint::Except(const std::vector<std::string>& globs) const {
  return Picked(*this, detail::PickExcept(names(), detail::GlobsOf(globs)));
}

Checkpoint Checkpoint::StripPrefixes(std::vector<std::string> prefixes) const {
  return Picked(*this, detail::PickStripped(names(), prefixes));
}

Checkpoint Checkpoint::Renamed(std::function<std::string(const std::string&)> rename) const {
  return Picked(*this, detail::PickRenamed(names(), rename));
}

Checkpoint Checkpoint::SharedWith(const Checkpoint& other) const {
  return Picked(*this, detail::PickShared(names(), other.names()));
}

Checkpoint Checkpoint::NotIn(const Checkpoint& other) const {
  return Picked(*this, detail::PickUnshared(names(), other.names()));
}

Checkpoint Checkpoint::With(std::string name, Tensor tensor) const {
  RequireValue(name, tensor);
  return detail::WithEntry(*this, std::move(name), std::move(tensor));
}

Checkpoint Checkpoint::Cast(DType dtype) const {
  using detail::DTypeKind;
  if (detail::Info(dtype).kind != DTypeKind::kFloat) {
    throw UsageError(Cat("cannot cast to ", Name(dtype), ", which is not a float type"));
  }
  return detail::ViewEach(*this, [dtype](const std::string&, const Tensor& tensor) {
    const DTypeKind kind = detail::Info(tensor.dtype()).kind;
    return kind == DTypeKind::kFloat || kind == DTypeKind::kQuantised ? tensor.Cast(dtype) : tensor;
  });
}

Checkpoint Checkpoint::Map(std::function<double(double)> function) const {
  if (!function) throw UsageError("Map needs a function");
  // Shared, so that whatever the function holds is not copied for each tensor.
  const auto shared = std::make_shared<const std::function<double(double)>>(std::move(function));
  return detail::ViewEach(*this, [shared](const std::string&, const Tensor& tensor) {
    return tensor.Map([shared](double value) { return (*shared)(value); });
  });
}

Checkpoint Checkpoint::MapTensors(
    std::function<Tensor(const std::string&, const Tensor&)> function) const {
  if (!function) throw UsageError("MapTensors needs a function");
  const auto shared = std::make_shared<const detail::TensorView>(std::move(function));
  CheckpointData data = {{}, DataOf(*this).artifacts};
  for (const CheckpointEntry& entry : DataOf(*this).entries) {
    if (entry.make_calls >= detail::kLongestChain) detail::RefuseChain();
    // The checkpoint keeps the entry alive. A copy of it would copy every callback before this one.
    const auto make = [shared, source = *this, &entry] {
      Tensor result = (*shared)(entry.name, entry.Resolve());
      if (detail::HoldsValue(result)) return result;
      throw UsageError(
          Cat("the MapTensors callback gave no value for ", detail::Quoted(entry.name)));
    };
    data.entries.push_back(entry.As(entry.name, make, entry.make_calls + 1));
  }
  return detail::MakeCheckpoint(std::move(data));
}

std::ostream& operator<<(std::ostream& out, const Checkpoint& checkpoint) {
  if (!detail::HoldsValue(checkpoint)) return out << "a Checkpoint with no value";
  const CheckpointData& data = DataOf(checkpoint);
  std::string contents = detail::Count(std::ssize(data.entries), "tensor");
  std::int64_t bytes = 0;
  for (const CheckpointEntry& entry : data.entries) {
    const detail::Bytes source = entry.make ? nullptr : DataOf(entry.Resolve()).bytes;
    if (!source || __builtin_add_overflow(bytes, source->size(), &bytes)) {
      bytes = 0;
      break;
    }
  }
  if (bytes > 0) contents += ", " + detail::ByteSize(bytes);
  if (data.artifacts.empty()) return out << "a checkpoint (" << contents << ')';
  if (const std::string left_out = detail::LeftOutText(checkpoint); !left_out.empty()) {
    contents += "; " + left_out;
  }
  const detail::Artifact& artifact = *data.artifacts[0];
  return out << detail::PathText(artifact.path) << " (" << artifact.format.name << ", " << contents
             << ')';
}

}  // namespace ckptest
