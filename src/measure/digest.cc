#include "ckptest/digest.h"

#include <algorithm>
#include <utility>

#include "io/file.h"
#include "io/sha256.h"
#include "tensor/data.h"
#include "tensor/scan.h"

namespace ckptest {
namespace {

struct FeedHasher {
  detail::Sha256Hasher* hasher;

  void Absorb(const detail::Chunk& chunk) const { hasher->Update(chunk.bytes[0]); }
};

}  // namespace

std::string Sha256(const Tensor& tensor) {
  detail::Sha256Hasher hasher;
  detail::ScanOne({tensor}, FeedHasher{&hasher});
  return hasher.Finish();
}

std::string Sha256(const Checkpoint& checkpoint) {
  detail::RequireTensors(checkpoint, "Sha256");
  detail::Sha256Hasher hasher;
  for (const detail::CheckpointEntry& entry : detail::DataOf(checkpoint).entries) {
    hasher.Update(std::as_bytes(std::span(entry.name)));
    detail::ScanOne({entry.Resolve()}, FeedHasher{&hasher});
  }
  return hasher.Finish();
}

std::string FileSha256(const Path& path) {
  const detail::FilePtr file = detail::File::Open(path);
  return Sha256(detail::MakeTensor({.dtype = DType::kU8, .shape = {file->size()}, .bytes = file}));
}

}  // namespace ckptest
