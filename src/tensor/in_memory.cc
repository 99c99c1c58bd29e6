// Computing a lazy value now, and keeping it.
#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "ckptest/checkpoint.h"
#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "tensor/scan.h"

namespace ckptest {
namespace detail {
namespace {

struct CopyInto {
  DType dtype;
  std::span<std::byte> out;

  void Absorb(const Chunk& chunk) const {
    std::ranges::copy(chunk.bytes[0], out.begin() + Info(dtype).BytesOf(chunk.first));
  }
  void Merge(const CopyInto&) const {}
};

}  // namespace
}  // namespace detail

Tensor Tensor::InMemory() const {
  const detail::TensorData& lazy = detail::DataOf(*this);
  std::vector<std::byte> bytes(detail::BytesOf(*this)->size());
  detail::ScanOne({*this}, detail::CopyInto{dtype(), bytes});
  detail::TensorData data = detail::DeriveFrom(*this, dtype(), shape());
  data.bytes = detail::OwnedBytes(std::move(bytes));
  data.made_on_demand = false;
  data.encoding = lazy.encoding;
  if (data.origin) data.origin->file = nullptr;
  // The scales behind a decoded view can still be checked, with no file to read.
  if (lazy.with_companions) data.with_companions = lazy.with_companions->InMemory();
  if (lazy.decoded_from) {
    const Tensor& blocks = *lazy.decoded_from;
    data.decoded_from = detail::DataOf(blocks).bytes ? blocks.InMemory() : blocks;
  }
  return detail::MakeTensor(std::move(data));
}

Checkpoint Checkpoint::InMemory() const {
  detail::CheckpointData data = {{}, detail::DataOf(*this).artifacts};
  for (const detail::CheckpointEntry& entry : detail::DataOf(*this).entries) {
    data.entries.push_back(entry.As(entry.name, entry.Resolve().InMemory()));
  }
  return detail::MakeCheckpoint(std::move(data));
}

}  // namespace ckptest
