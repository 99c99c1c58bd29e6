#include "formats/safetensors/safetensors_header.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "formats/extents.h"
#include "formats/json_text.h"
#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Depth 1 is the header, 2 a tensor's entry or the metadata, and 3 a shape or a pair of offsets.
class SafetensorsHeaderSax final : public nlohmann::json::json_sax_t {
 public:
  SafetensorsHeaderSax(SafetensorsHeader& header, const Path& path, const OpenOptions& options)
      : header_(header), path_(path), options_(options) {}

  bool null() override { return (depth_ == 1 && in_metadata_) || OtherValue(); }
  bool boolean(bool) override { return OtherValue(); }
  bool number_integer(std::int64_t) override { return OtherValue(); }
  bool number_float(double, const std::string&) override { return OtherValue(); }
  bool binary(nlohmann::json::binary_t&) override { return OtherValue(); }

  bool number_unsigned(std::uint64_t value) override {
    if (depth_ != 3 || field_ == kIgnored) return OtherValue();
    if (std::cmp_greater(value, field_ == kShape ? INT64_MAX : kAbsurdOffset)) {
      RefuseEntry(Cat("has the absurd number ", value, " in its ", kFieldNames[field_]));
    }
    if (field_ == kShape) {
      AddDimension(static_cast<std::int64_t>(value));
    } else {
      if (++offsets_ > 2) RefuseField();
      (offsets_ == 1 ? entry().begin : entry().end) = static_cast<std::int64_t>(value);
    }
    return true;
  }

  bool string(std::string& value) override {
    if (depth_ == 2 && in_metadata_) {
      if (!header_.metadata.emplace(metadata_key_, value).second) {
        ThrowArtifactError(path_, Cat("duplicate key ", Quoted(metadata_key_), " in __metadata__"));
      }
    } else if (depth_ == 2 && field_ == kDType) {
      header_.types.back().dtype = value;
    } else {
      OtherValue();
    }
    return true;
  }

  bool key(std::string& name) override {
    if (depth_ == 1) {
      StartMember(name);
    } else if (depth_ == 2 && in_metadata_) {
      metadata_key_ = name;
    } else if (depth_ == 2) {
      StartField(name);
    }
    return true;
  }

  bool start_object(std::size_t) override { return Descend(depth_ < 2); }
  bool start_array(std::size_t) override {
    return Descend(depth_ == 2 && (field_ == kShape || field_ == kOffsets));
  }
  bool end_object() override {
    if (--depth_ == 1 && !in_metadata_) FinishEntry();
    return true;
  }
  bool end_array() override {
    if (--depth_ == 2 && field_ == kOffsets && offsets_ != 2) RefuseField();
    return true;
  }

  bool parse_error(std::size_t read, const std::string&,
                   const nlohmann::json::exception& error) override {
    ThrowArtifactError(path_, Cat("the safetensors header is invalid JSON at its byte ", read - 1,
                                  ": ", JsonErrorCause(error)));
  }

 private:
  enum Field { kDType, kShape, kOffsets, kIgnored };
  static constexpr std::string_view kFieldNames[] = {"dtype", "shape", "data_offsets"};
  static constexpr std::string_view kFieldForms[] = {
      "a string", "a list of whole numbers from 0 up", "two whole numbers from 0 up"};

  SafetensorsEntry& entry() { return header_.entries.back(); }

  void StartMember(const std::string& name) {
    field_ = kIgnored;
    in_metadata_ = name == kSafetensorsMetadataKey;
    if (in_metadata_) {
      if (std::exchange(had_metadata_, true)) ThrowArtifactError(path_, "duplicate __metadata__");
      return;
    }
    RequireWithinLimit(path_, "the tensor count", header_.entries.size() + 1, options_,
                       kMaxTensors);
    header_.entries.push_back({name, header_.types.size()});
    header_.types.emplace_back();
    seen_ = {};
    offsets_ = 0;
  }

  void StartField(std::string_view name) {
    field_ = kIgnored;
    for (const Field field : {kDType, kShape, kOffsets}) {
      if (name != kFieldNames[field]) continue;
      if (std::exchange(seen_[field], true)) RefuseEntry(Cat("has a duplicate ", name));
      field_ = field;
    }
  }

  void AddDimension(std::int64_t extent) {
    Shape& shape = header_.types.back().shape;
    shape.push_back(extent);
    if (std::ssize(shape) <= options_.max_rank) return;
    RequireWithinLimit(path_, Cat("the rank read so far of ", Quoted(entry().name)), shape.size(),
                       options_, kMaxRank);
  }

  void FinishEntry() {
    for (const Field field : {kDType, kShape, kOffsets}) {
      if (!seen_[field]) RefuseEntry(Cat("has no ", kFieldNames[field]));
    }
    if (entry().begin > entry().end) {
      RefuseEntry(Cat("ends at offset ", entry().end, ", before its start at ", entry().begin));
    }
  }

  bool Descend(bool is_expected) {
    if (!is_expected) OtherValue();
    RequireWithinLimit(path_, "the depth of the header's nesting", ++depth_, options_, kMaxNesting);
    header_.depth = std::max(header_.depth, depth_);
    return true;
  }

  // A value that has no place in the format, unless it is within a field that readers ignore.
  bool OtherValue() {
    if (depth_ == 0) ThrowArtifactError(path_, "the safetensors header is not a JSON object");
    if (in_metadata_) {
      ThrowArtifactError(path_, depth_ == 1 ? "__metadata__ is not a JSON object"
                                            : Cat("the value of ", Quoted(metadata_key_),
                                                  " in __metadata__ is not a string"));
    }
    if (depth_ == 1) RefuseEntry("is not described by a JSON object");
    if (field_ != kIgnored) RefuseField();
    return true;
  }

  [[noreturn]] void RefuseField() {
    RefuseEntry(Cat("needs ", kFieldForms[field_], " as its ", kFieldNames[field_]));
  }
  [[noreturn]] void RefuseEntry(std::string_view problem) {
    ThrowArtifactError(path_, Cat("tensor ", Quoted(entry().name), " ", problem));
  }

  SafetensorsHeader& header_;
  const Path& path_;
  const OpenOptions& options_;
  std::int64_t depth_ = 0;
  bool in_metadata_ = false;
  bool had_metadata_ = false;
  std::string metadata_key_;
  Field field_ = kIgnored;
  std::array<bool, kIgnored> seen_ = {};
  int offsets_ = 0;
};

}  // namespace

SafetensorsHeader ParseSafetensorsHeader(std::string_view text, const Path& path,
                                         const OpenOptions& options) {
  // The parser would take a NUL for the end of the text.
  if (const std::size_t nul = text.find('\0'); nul != text.npos) {
    ThrowArtifactError(path, Cat("the safetensors header has a NUL at its byte ", nul));
  }
  constexpr std::int64_t kShortestEntry = 48;
  if (std::ssize(text) / kShortestEntry > options.max_tensors) {
    const bool has_metadata = text.find(kSafetensorsMetadataKey) != text.npos;
    const std::int64_t tensors = std::max<std::int64_t>(MostKeysAtDepth(text, 1) - has_metadata, 0);
    RequireWithinLimit(path, "the tensor count", tensors, options, kMaxTensors);
  }
  if (std::optional<SafetensorsHeader> usual = ReadUsualHeader(text, options))
    return *std::move(usual);
  SafetensorsHeader header;
  SafetensorsHeaderSax sax(header, path, options);
  // The parser would keep a copy of the padding.
  nlohmann::json::sax_parse(text.substr(0, text.find_last_not_of(' ') + 1), &sax);
  return header;
}

}  // namespace ckptest::detail
