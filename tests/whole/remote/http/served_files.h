// The fixture of the tests that serve files of their own making.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ckptest/digest.h"
#include "fake_hub.h"
#include "support/file_builders.h"

namespace ckptest::test {

// U8 matrices named t0, t1 and so on, in which no two nearby ranges are alike.
inline std::string ModelBytes(int tensors, std::int64_t rows, std::int64_t columns = 1024) {
  const std::int64_t size = rows * columns;
  std::vector<std::string> entries;
  for (int i = 0; i < tensors; ++i) {
    entries.push_back(SafetensorsEntryText(
        detail::Cat('t', i), detail::ShapeText({{rows, columns}}), i * size, (i + 1) * size, "U8"));
  }
  std::string payload;
  for (std::uint32_t state = 1; payload.size() < 100'003;) {
    payload += static_cast<char>((state = state * 1664525 + 1013904223) >> 24);
  }
  while (std::ssize(payload) < tensors * size) payload += payload;
  payload.resize(tensors * size);
  return SafetensorsFile(entries, payload);
}

inline std::string DigestAt(const Path& path) { return Sha256(Checkpoint::Open(path)); }

class ServedFiles : public ::testing::Test {
 protected:
  TempDir dir_;
  const Path local_ = dir_.Write("model.safetensors", ModelBytes(3, 100));
  FakeHub hub_{dir_.path()};
  const std::string on_web_ = hub_.web() + "/model.safetensors";
  const std::string on_hub_ = "hf://me/files/model.safetensors";
};

}  // namespace ckptest::test
