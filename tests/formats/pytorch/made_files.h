// Files that no real writer would make, and the checks that these tests share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/testing.h"

namespace ckptest::test {

std::string LittleEndian(std::uint64_t value, int bytes);
std::string Repeated(std::string_view text, std::size_t times);
// The test fails unless `old_text` is there.
std::string Replaced(std::string text, std::string_view old_text, std::string_view new_text);

// Pieces of a pickle, each of which pushes one value.
namespace py {
std::string Int(std::int64_t value);
std::string Text(std::string_view text);
std::string Global(std::string_view module, std::string_view name);
std::string Tuple(const std::vector<std::string>& items);
std::string Ints(const Shape& values);
std::string List(const std::vector<std::string>& items);
std::string Dict(const std::vector<std::pair<std::string, std::string>>& entries);  // Text keys.
std::string Call(const std::string& callable, const std::vector<std::string>& arguments);
std::string Instance(std::string_view name, const std::string& state);
// A view of the F32 storage "0".
std::string View(std::int64_t storage_count, std::int64_t offset, const Shape& shape,
                 const Shape& strides);
std::string Pickle(const std::string& value);
}  // namespace py

struct MadeMember {
  std::string name;
  std::string content;
};
// With `zip64`, every size and offset is in its extra field.
std::string MakeZip(const std::vector<MadeMember>& members, bool zip64 = false);

// torch.save's zip around a pickled value, with `storage` as the F32 storage "0" if it has one.
std::string MakeTorchZip(const std::string& value,
                         const std::vector<float>& storage = {0, 1, 2, 3, 4, 5});

// "F32[2,3] <the start of its SHA-256>"
std::string DescribeAsTheGeneratorDoes(const Tensor& tensor);

// A folder for one test.
class MadeFilesTest : public ::testing::Test {
 protected:
  Checkpoint OpenBytes(std::string_view content, const OpenOptions& options = {}) const;
  // The message of the ArtifactError that Open must throw, with the folder's path left out.
  std::string Refusal(const Path& path, const OpenOptions& options = {}) const;
  std::string RefusalOfBytes(std::string_view content, const OpenOptions& options = {}) const;
  Path CopyOfData(const Path& relative) const;

  TempDir folder_;
};

}  // namespace ckptest::test
