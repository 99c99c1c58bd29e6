// What Tensor and Checkpoint hold.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/tensor.h"
#include "io/byte_source.h"
#include "tensor/gather.h"
#include "tensor/origin.h"
#include "tensor/plain_tensor.h"

namespace ckptest::detail {

// The unsupported tensors that PyTorch itself refuses to copy into a plain one.
enum class NotDense : std::uint8_t { kSparse, kMeta, kQuantised };

// What a computed tensor would be after some likely mistake, for a failure to try.
struct Variant {
  std::string mistake;  // "the step count is one too high"
  Tensor values;
};

// What the maker of a reference update knows that its values do not show.
struct UpdateNotes {
  std::function<std::vector<Variant>()> variants = {};
  double lr = 0;                            // What multiplies the decay.
  std::optional<double> linear_decay = {};  // The weight decay, if the update is linear in it.
  std::string_view caveat = {};             // Why a sound step may differ.
};

struct TensorData {
  DType dtype = DType::kUnknown;
  Shape shape = {};
  Bytes bytes = {};              // Little-endian and row-major. Null if the tensor is unsupported.
  std::string unsupported = {};  // The whole message that reading throws; set if `bytes` is null.
  std::optional<NotDense> not_dense = {};  // If that is why it is unsupported.
  std::optional<Origin> origin = {};
  // How `bytes` is gathered, in blocks, so that a view of a view reads the storage directly.
  std::optional<StridedLayout> layout = {};
  // What Tensor::encoding() gives, if that is not the name of the dtype.
  std::string encoding = {};
  // Only in the payload behind a dequantised weight: that payload, with its scales beside it.
  std::optional<Checkpoint> with_companions = {};
  // The quantised tensor that a rearranging view had to decode. Its scales are still to be checked.
  std::optional<Tensor> decoded_from = {};
  std::shared_ptr<const UpdateNotes> update_notes = {};
  // By a MapTensors callback, so it may hold memory in proportion to its size.
  bool made_on_demand = false;
};

// Where a tensor comes in the order of writing.
struct Turn {
  std::int32_t number = 0;   // Ties go by name.
  bool is_recorded = false;  // By a Trace, so this is also the order of computing.
};

// The tensor is held in one of three ways. Resolve gives it, and is cheap unless `make` is set.
struct CheckpointEntry {
  std::string name;
  Tensor tensor = {};                 // As it is;
  std::function<Tensor()> make = {};  // or made on demand, by a MapTensors callback;
  int make_calls = 0;                 // (how many callbacks and views one Resolve runs)
  Turn turn = {};
  std::uint32_t row = 0;  // or as a row of a table.
  std::shared_ptr<const PlainTable> table = {};

  // What a view makes of it. Both keep its turn.
  CheckpointEntry As(std::string new_name, Tensor values) const;
  CheckpointEntry As(std::string new_name, std::function<Tensor()> maker, int calls = 0) const;

  Tensor Resolve() const;
};

class EditedEntries;

struct CheckpointData {
  std::vector<CheckpointEntry> entries;  // Sorted by name, and unique.
  // Every opened artifact behind the entries. The first is the one whose metadata counts.
  std::vector<std::shared_ptr<const Artifact>> artifacts = {};

  // If it is set, it stands for both of those. DataOf never gives such data.
  std::shared_ptr<const EditedEntries> edited = {};

  const CheckpointEntry* Find(std::string_view name) const;
  void AddArtifact(const std::shared_ptr<const Artifact>& artifact);  // Unless null, or there.
};

// The entries' indices, by their turns.
std::vector<std::size_t> StoredOrder(const CheckpointData& data);

bool HoldsValue(const Tensor& tensor);
bool HoldsValue(const Checkpoint& checkpoint);

// These throw UsageError for a default-constructed value.
const TensorData& DataOf(const Tensor& tensor);
const CheckpointData& DataOf(const Checkpoint& checkpoint);

// For Checkpoint's own With, contains and at, which take no time in proportion to its size.
Checkpoint WithEntry(const Checkpoint& checkpoint, std::string name, Tensor tensor);
const CheckpointEntry* FindEntry(const Checkpoint& checkpoint, std::string_view name);

// Copies of a value share its identity, and no other value has it while the result is held.
std::weak_ptr<const void> IdentityOf(const Tensor& tensor);
std::weak_ptr<const void> IdentityOf(const Checkpoint& checkpoint);

Tensor MakeTensor(TensorData data);
Checkpoint MakeCheckpoint(CheckpointData data);

// Its stored_names() are in this order. The names are distinct.
Checkpoint CheckpointInTurn(std::vector<std::pair<std::string, Tensor>> tensors, bool is_recorded);

// The start of a view of `source`: its origin without the offset, and no bytes yet.
TensorData DeriveFrom(const Tensor& source, DType dtype, Shape shape);

// These throw ArtifactError if the tensor is unsupported.
void RequireReadable(const Tensor& tensor);
const Bytes& BytesOf(const Tensor& tensor);

// Throws UsageError("<what> ...") if the checkpoint has no tensors: nothing passes unchecked.
void RequireTensors(const Checkpoint& checkpoint, std::string_view what);

// Applies `view` to each tensor now, or on demand where the tensor is itself made on demand.
// `view` must be cheap and read nothing.
using TensorView = std::function<Tensor(const std::string& name, const Tensor&)>;
Checkpoint ViewEach(const Checkpoint& checkpoint, const TensorView& view);

struct NamedOperand {
  std::string role;  // For messages: "grads".
  Checkpoint checkpoint;
};

// The same over several checkpoints. Throws UsageError, which starts with `what` and lists the
// offenders, unless they all have the same names and shapes.
using TensorsView = std::function<Tensor(const std::string& name, const std::vector<Tensor>&)>;
Checkpoint ZipEach(std::string_view what, const std::vector<NamedOperand>& operands,
                   const TensorsView& view);

}  // namespace ckptest::detail
