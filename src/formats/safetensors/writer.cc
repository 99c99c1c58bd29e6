// WriteSafetensors.
#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "formats/safetensors/safetensors_header.h"
#include "io/atomic_write.h"
#include "io/read_watch.h"
#include "tensor/data.h"
#include "tensor/scan.h"
#include "text/text.h"
#include "text/unicode.h"

namespace ckptest {
namespace detail {
namespace {

[[noreturn]] void RefuseToWrite(const Path& path, std::string_view cause) {
  throw UsageError(Cat(PathText(path), " is not written: ", cause));
}

void RequireNoInputAt(const Path& path, const std::vector<Path>& inputs) {
  for (const Path& input : inputs) {
    if (std::error_code unknown; std::filesystem::equivalent(path, input, unknown)) {
      RefuseToWrite(path, "the checkpoint comes from that very file; choose another");
    }
  }
}

struct WriteChunks {
  const WriteAt* write;
  DType dtype;
  std::int64_t start;

  void Absorb(const Chunk& chunk) const {
    (*write)(start + Info(dtype).BytesOf(chunk.first),
             {reinterpret_cast<const char*>(chunk.bytes[0].data()), chunk.bytes[0].size()});
  }
  void Merge(const WriteChunks&) const {}
};

// The tensors lie in the order of writing, since a reader has nothing else to tell that from.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const CheckpointData& data, const Path& path) : path_(path) {
    std::int64_t end = 0;
    for (const std::size_t index : StoredOrder(data)) {
      const CheckpointEntry& entry = data.entries[index];
      const Tensor tensor = Storable(entry);
      const std::int64_t begin = std::exchange(end, end + BytesOf(tensor)->size());
      slots_.push_back({&entry, tensor.dtype(), tensor.shape(), begin});
      header_ += Cat(header_.empty() ? '{' : ',', nlohmann::json(entry.name).dump(),
                     R"(:{"dtype":")", Name(tensor.dtype()), R"(","shape":)",
                     ShapeText(tensor.shape()), R"(,"data_offsets":[)", begin, ',', end, "]}");
      if (std::ssize(header_) >= kLongestSafetensorsHeader) {
        RefuseToWrite(
            path, "its header would be over 100 MB, which safetensors refuses; write it in parts");
      }
    }
    header_ += '}';
    header_.resize((header_.size() + 7) / 8 * 8, ' ');
  }

  void WriteTo(const WriteAt& write) const {
    const std::uint64_t length = header_.size();
    write(0, {reinterpret_cast<const char*>(&length), sizeof length});
    write(sizeof length, header_);
    const auto data_start = static_cast<std::int64_t>(sizeof length + length);
    RunJobs(slots_.size(), [&](std::size_t i, Jobs& jobs) {
      const Slot& slot = slots_[i];
      const Tensor tensor = Storable(*slot.entry);
      if (tensor.dtype() != slot.dtype || tensor.shape() != slot.shape) {
        RefuseToWrite(path_, Cat("a MapTensors callback made ", Quoted(slot.entry->name), ' ',
                                 TypeText(slot.dtype, slot.shape), " at first, and then ",
                                 TypeText(tensor.dtype(), tensor.shape())));
      }
      jobs.Add({tensor}, WriteChunks{&write, slot.dtype, data_start + slot.begin},
               [](const WriteChunks&) {});
    });
  }

 private:
  struct Slot {
    const CheckpointEntry* entry;
    DType dtype;
    Shape shape;
    std::int64_t begin;
  };

  Tensor Storable(const CheckpointEntry& entry) const {
    if (!IsUtf8(entry.name) || entry.name == kSafetensorsMetadataKey) {
      RefuseToWrite(path_, Cat("safetensors cannot have a tensor named ", Quoted(entry.name),
                               "; use Renamed"));
    }
    const Tensor tensor = entry.Resolve();
    if (tensor.dtype() == DType::kC32 || tensor.dtype() == DType::kC128) {
      RefuseToWrite(path_, Cat(Quoted(entry.name), " is ", Name(tensor.dtype()),
                               ", which safetensors does not have"));
    }
    return Info(tensor.dtype()).kind == DTypeKind::kQuantised ? tensor.Cast(DType::kF32) : tensor;
  }

  const Path& path_;
  std::vector<Slot> slots_;
  std::string header_;
};

}  // namespace
}  // namespace detail

void WriteSafetensors(const Checkpoint& checkpoint, const Path& path) {
  using namespace detail;
  RequireTensors(checkpoint, "WriteSafetensors");
  RequireLocalOutput(path);
  for (const auto& artifact : DataOf(checkpoint).artifacts)
    RequireNoInputAt(path, artifact->Paths());
  const SafetensorsWriter writer(DataOf(checkpoint), path);
  WriteAtomically(path, [&](const WriteAt& write) {
    WatchingReads([&] {
      writer.WriteTo(write);
      // A product or a callback may read files that the checkpoint does not list.
      for (const FilePtr& file : ReadWatch::Current()->files())
        RequireNoInputAt(path, {file->path()});
    });
  });
}

}  // namespace ckptest
