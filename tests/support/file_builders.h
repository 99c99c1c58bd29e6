// Builds files byte by byte, for the damage that no real writer produces.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"
#include "support/testing.h"
#include "text/text.h"

namespace ckptest::test {

template <class Number>
std::string LittleEndian(Number value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// The u64 length and the text: a GGUF string, or a safetensors header.
inline std::string WithLength(std::string_view text) {
  return LittleEndian<std::uint64_t>(text.size()).append(text);
}

inline std::string SafetensorsEntryText(std::string_view name, std::string_view shape,
                                        std::int64_t begin, std::int64_t end,
                                        std::string_view dtype = "F32") {
  return detail::Cat('"', name, R"(":{"dtype":")", dtype, R"(","shape":)", shape,
                     R"(,"data_offsets":[)", begin, ',', end, "]}");
}

inline std::string SafetensorsFile(const std::vector<std::string>& entries,
                                   std::string_view payload) {
  return WithLength(detail::Cat('{', detail::Join(entries, ","), '}')).append(payload);
}

inline std::string GgufKey(std::string_view name, std::uint32_t type, std::string_view value) {
  return (WithLength(name) + LittleEndian(type)).append(value);
}

// `dimensions` are in GGUF's order, the fastest first.
inline std::string GgufTensor(std::string_view name, const std::vector<std::uint64_t>& dimensions,
                              std::uint32_t type, std::uint64_t offset) {
  std::string bytes = WithLength(name) + LittleEndian<std::uint32_t>(dimensions.size());
  for (const std::uint64_t extent : dimensions) bytes += LittleEndian(extent);
  return bytes + LittleEndian(type) + LittleEndian(offset);
}

inline std::string GgufFile(const std::vector<std::string>& keys,
                            const std::vector<std::string>& tensors, std::string_view payload,
                            std::size_t alignment = 32) {
  std::string bytes = "GGUF" + LittleEndian<std::uint32_t>(3) + LittleEndian(tensors.size()) +
                      LittleEndian(keys.size()) + detail::Join(keys, "") +
                      detail::Join(tensors, "");
  bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
  return bytes.append(payload);
}

inline std::string Zeros(std::size_t count) { return std::string(count, '\0'); }

// Copies a file or a folder of tests/data.
inline Path CopyOfData(const Path& relative, const Path& to) {
  std::filesystem::copy(DataPath(relative), to, std::filesystem::copy_options::recursive);
  return to;
}

inline void CutFile(const Path& path, std::uintmax_t bytes) {
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - bytes);
}

// Why Open refuses `path`, after the path with which the message must start.
inline std::string Refusal(const Path& path, const OpenOptions& options = {}) {
  try {
    Checkpoint::Open(path, options);
  } catch (const ArtifactError& error) {
    const std::string message = error.what();
    EXPECT_THAT(message, ::testing::StartsWith(path.string()));
    return message.substr(message.find(": ") + 2);
  }
  return "(it opened)";
}

inline std::string RefusalOfBytes(std::string_view content, const OpenOptions& options = {}) {
  return Refusal(TempDir().Write("file", content), options);
}

}  // namespace ckptest::test
