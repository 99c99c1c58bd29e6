// A checkpoint is a set of named tensors. Like a Tensor it is lazy, immutable, cheap to copy and
// safe to share between threads:
//
//   const Checkpoint model = Checkpoint::Open("run/step-1000.pt").Under("model.");
//   EXPECT_THAT(model.Except("*.lora_*"), IdenticalTo(base));
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/options.h"
#include "ckptest/tensor.h"

namespace ckptest {

namespace detail {
struct CheckpointData;
}  // namespace detail

using Path = std::filesystem::path;

// What Checkpoint::Open refuses, so that a damaged file cannot exhaust memory or time. The error
// names the field to raise.
struct OpenOptions {
  NameTheFields _ = {};
  std::int64_t max_header_bytes = std::int64_t{256} << 20;  // Of one header, index or pickle.
  std::int64_t max_tensors = 4'000'000;
  std::int64_t max_rank = 32;
  std::int64_t max_nesting = 256;
  // How many times its own size a file may grow through compression, shared references and
  // stride-0 views.
  std::int64_t max_expansion = 2048;
};

// Nested containers flatten with dots: "model.fc.weight", "optimizer.state.0.step".
class Checkpoint {
 public:
  // Opens a file, an index, any part of a split, or a directory. The format is told from the
  // content, and only headers are read. Throws ArtifactError unless every tensor is there in full.
  // The path may be a URL: "hf://OWNER/NAME[@REVISION][/PATH]", "https://..." or "http://...".
  static Checkpoint Open(const Path& path);
  static Checkpoint Open(const Path& path, const OpenOptions& options);

  // Holds nothing. It can be assigned to; any other use throws UsageError.
  Checkpoint() = default;
  explicit Checkpoint(std::map<std::string, Tensor> tensors);

  std::vector<std::string> names() const;  // Sorted bytewise.
  // The same names in the order of writing, which views keep. A map's are sorted bytewise.
  std::vector<std::string> stored_names() const;
  bool contains(std::string_view name) const;
  Tensor at(std::string_view name) const;  // Throws UsageError, with the nearest names.

  // Views on names. One that leaves nothing, or makes two names collide, throws UsageError; so does
  // each glob of Select that matches nothing. In a glob, '*' is any text (dots too) and '?' is any
  // one character.
  Checkpoint Under(std::string_view prefix) const;  // Selects, then strips the prefix.
  Checkpoint Select(std::string_view glob) const;
  Checkpoint Select(std::initializer_list<std::string_view> globs) const;
  Checkpoint Select(const std::vector<std::string>& globs) const;
  Checkpoint Except(std::string_view glob) const;
  Checkpoint Except(std::initializer_list<std::string_view> globs) const;
  Checkpoint Except(const std::vector<std::string>& globs) const;
  Checkpoint StripPrefixes(
      std::vector<std::string> prefixes) const;  // The first that fits, if any.
  Checkpoint Renamed(std::function<std::string(const std::string&)> rename) const;
  Checkpoint SharedWith(const Checkpoint& other) const;  // The tensors whose names `other` has too.
  Checkpoint NotIn(const Checkpoint& other) const;       // Those that SharedWith leaves out.
  Checkpoint With(std::string name, Tensor tensor) const;  // Adds or replaces.

  // Views on values. Callbacks run later, and on several threads at once.
  Checkpoint Cast(DType dtype) const;  // Its float and quantised tensors; the others stay.
  Checkpoint Map(std::function<double(double)> function) const;
  // `function` runs each time a tensor is needed, and one result is held at a time.
  Checkpoint MapTensors(std::function<Tensor(const std::string&, const Tensor&)> function) const;

  // Reads or computes every tensor now, and keeps it. This ends a lazy chain: see Tensor::InMemory.
  Checkpoint InMemory() const;

 private:
  friend struct detail::Access;

  std::shared_ptr<const detail::CheckpointData> data_;
};

// Arithmetic is lazy and in double. Names or shapes that differ throw UsageError, which lists them.
Checkpoint operator+(const Checkpoint& left, const Checkpoint& right);
Checkpoint operator-(const Checkpoint& left, const Checkpoint& right);
Checkpoint operator-(const Checkpoint& checkpoint);
Checkpoint operator*(double factor, const Checkpoint& checkpoint);
Checkpoint operator*(const Checkpoint& checkpoint, double factor);

// Writes the tensors in the order of stored_names(), in constant memory, and replaces the file
// atomically. Quantised blocks become F32. Throws UsageError for a file that the checkpoint comes
// from, and for what safetensors cannot hold: C32, C128, or a name that is not UTF-8.
//
//   WriteSafetensors(Dequantized(quantised).Cast(DType::kBF16), "plain.safetensors");
void WriteSafetensors(const Checkpoint& checkpoint, const Path& path);

// Prints the path, the format and the size, and reads nothing.
std::ostream& operator<<(std::ostream& out, const Checkpoint& checkpoint);

}  // namespace ckptest
