// A few hundred bytes of pickle can, through shared references, describe billions of values. Every
// step of a walk is therefore paid for, in about the bytes of memory that its result takes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "ckptest/checkpoint.h"
#include "formats/expansion.h"

namespace ckptest::detail {

class WalkBudget {
 public:
  static constexpr std::int64_t kPerNumber = 16;
  static constexpr std::int64_t kPerEntry = 96;
  static constexpr std::int64_t kPerTensor = 192;

  // For walks over `own_bytes` of pickles in the artifact at `path`.
  WalkBudget(Path path, std::int64_t own_bytes, const OpenOptions& options)
      : path_(std::move(path)),
        own_bytes_(own_bytes),
        options_(options),
        // A limit that was lowered to suit a small header should still admit that header.
        cap_(std::max(options.max_header_bytes, OpenOptions().max_header_bytes)),
        limit_(std::min(cap_, SaturatingProduct(own_bytes, options.max_expansion))) {}

  // Throws ArtifactError once too much is spent.
  void Spend(std::int64_t bytes) {
    spent_ += bytes;
    if (spent_ > limit_) Refuse();
  }

 private:
  [[noreturn]] void Refuse() const;

  Path path_;
  std::int64_t own_bytes_;
  OpenOptions options_;
  std::int64_t cap_;
  std::int64_t limit_;
  std::int64_t spent_ = 0;
};

}  // namespace ckptest::detail
