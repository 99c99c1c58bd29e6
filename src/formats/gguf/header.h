// A GGUF file's header: its keys, and its list of tensors.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "io/file.h"

namespace ckptest::detail {

struct GgufTensorInfo {
  std::string name;
  Shape shape;  // Row-major.
  std::uint32_t type_id = 0;
  std::int64_t offset = 0;  // From the start of the data. At most kAbsurdOffset.
};

// Of the keys, only the architecture and those that say where the tensors are. The rest are checked
// and skipped.
struct GgufHeader {
  bool big_endian = false;
  std::string architecture;
  std::int64_t alignment = 32;
  std::optional<std::int64_t> split_number;  // From 0.
  std::int64_t split_count = 0;              // 0 in a whole file, and in one merged from a split.
  std::optional<std::int64_t> split_tensors;
  std::vector<GgufTensorInfo> tensors;
  // What libggml or llama.cpp refuses in the keys, each to follow "the file has".
  std::vector<std::string> key_faults;
  std::int64_t size = 0;  // Without its padding.
  std::int64_t data_start = 0;

  std::int64_t Padded(std::int64_t bytes) const {
    return (bytes + alignment - 1) / alignment * alignment;
  }
};

GgufHeader ReadGgufHeader(const FilePtr& file, const OpenOptions& options);

// Every key and its value, as one flat object.
nlohmann::json ReadGgufMetadata(const FilePtr& file, const OpenOptions& options);

}  // namespace ckptest::detail
