// One pass over a compressed region, front to back. The readers of io/inflate.h are built on it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/inflate.h"
#include "io/region.h"

namespace ckptest::detail {

class Decompressor;

class InflatingStream {
 public:
  InflatingStream(Codec codec, const Region& compressed);  // The region must outlive it.
  ~InflatingStream();

  // Gives less than `out` holds only at the end of the stream. Throws ArtifactError for damage, and
  // IoError for a lack of memory.
  std::int64_t Next(std::span<std::byte> out);

 private:
  void Refill();
  bool StartNextMember();
  std::int64_t position() const { return read_ - std::ssize(pending_); }
  std::string Noun() const;

  Codec codec_;
  const Region& compressed_;
  std::unique_ptr<Decompressor> decompressor_;
  std::vector<std::byte> input_;
  std::span<std::byte> pending_;
  std::int64_t read_ = 0;
  bool ended_ = false;
};

}  // namespace ckptest::detail
