// Recomputes the checksums of the files behind a checkpoint.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "tensor/origin.h"
#include "tensor/pass.h"

namespace ckptest::detail {

struct WrongChecksum {
  StoredChecksum stored;
  std::uint32_t computed = 0;
  std::string unreadable;  // Why the bytes could not even be inflated, if so.
};

struct ArtifactIntegrity {
  std::shared_ptr<const Artifact> artifact;
  std::int64_t checksums = 0;  // That were recomputed.
  std::int64_t unchecked = 0;
  std::vector<WrongChecksum> wrong;
  std::vector<std::string> flaws;  // The artifact's, and those that took reading values to find.
};

// The CRC-32 of some bytes: an accumulator for the chunk loop.
struct Crc {
  std::uint32_t value = 0;
  std::int64_t bytes = 0;

  void Add(std::span<const std::byte> more);
  void Absorb(const Chunk& chunk) { Add(chunk.bytes[0]); }
  void Merge(const Crc& later);
};

// Which of the files' checksums to recompute.
enum class Checksums : std::uint8_t { kAll, kOfOwnTensors, kNone };

// It asks a pass for nothing, but takes the CRC of each stored tensor that another check reads.
// What those do not account for, it reads by itself at the end.
class IntegrityChecker {
 public:
  explicit IntegrityChecker(const Checkpoint& checkpoint, Checksums wanted = Checksums::kAll);

  void Plan(const PassEntry& entry, Jobs& jobs);

  // One for each artifact behind the checkpoint or any of its tensors. Throws IoError if a file has
  // changed since it was opened.
  std::vector<ArtifactIntegrity> Finish() const;

 private:
  struct Known {
    std::shared_ptr<const Artifact> artifact;
    std::map<std::string, Crc> tensor_crcs = {};  // By stored name.
    std::set<std::string> own_tensors = {};       // Only for Checksums::kOfOwnTensors.
  };

  std::size_t PlaceOf(const std::shared_ptr<const Artifact>& artifact);

  bool Wants(const StoredChecksum& stored, const Known& known) const;

  Checksums wanted_;
  std::vector<Known> artifacts_;
};

}  // namespace ckptest::detail
