// Records that are seldom read again, and may be too many to hold. All but the first few MiB go to
// a temporary file that has no name. Where there is no room for one, they stay in memory.
#pragma once

#include <cstddef>
#include <cstdio>
#include <memory>
#include <span>
#include <vector>

namespace ckptest::detail {

class Spill {
 public:
  explicit Spill(std::size_t record_bytes) : record_bytes_(record_bytes) {}

  // Gives the record's number, from 0.
  std::size_t Append(std::span<const std::byte> record);

  // Once the last has been appended, any threads may read. Throws IoError if the disk fails.
  void Read(std::size_t number, std::span<std::byte> record) const;

 private:
  bool TryToStore(std::size_t page);

  std::size_t record_bytes_;
  std::size_t count_ = 0;
  std::vector<std::vector<std::byte>> pages_;  // Empty where one is in the file.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_ = {nullptr, std::fclose};
};

}  // namespace ckptest::detail
