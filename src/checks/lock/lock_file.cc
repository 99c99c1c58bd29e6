#include "checks/lock/lock_file.h"

#include <openssl/evp.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <new>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "dtypes/dtype_table.h"
#include "formats/json_text.h"
#include "io/file.h"
#include "text/errors.h"
#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kLockFormat = "ckptest-lock";
constexpr std::int64_t kVersionWithSketches = 1;
constexpr std::int64_t kVersionWithoutSketches = 2;
constexpr std::int64_t kLockVersion = 2;  // The newest that is read.

// The norm of 2^56 doubles, none of which need be normal, lies well within 2^-this and 2^this.
constexpr std::int64_t kMaxNormExponent = 1200;

std::string ToBase64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> FromBase64(std::string_view text) {
  if (text.size() % 4 != 0 || text.size() > std::numeric_limits<int>::max()) return std::nullopt;
  std::string bytes(text.size() / 4 * 3, '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()),
                                   static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  if (size < padding) return std::nullopt;
  bytes.resize(size - padding);
  return bytes;
}

std::string_view BucketBytes(const Sketch& sketch) {
  return {reinterpret_cast<const char*>(sketch.buckets.data()), sizeof sketch.buckets};
}

// Of what the fields mean and not of their text, so that reformatting the file does no harm.
std::uint32_t EntryCrc(std::string_view name, const LockedTensor& tensor,
                       const std::optional<Sketch>& sketch) {
  std::string text = Cat(name, '\n', Name(tensor.dtype), '\n');
  for (const std::int64_t dimension : tensor.shape) text += Cat(dimension, ',');
  text += Cat('\n', tensor.sha256, '\n');
  if (sketch) {
    text += Cat(std::bit_cast<std::uint64_t>(sketch->norm), '\n', sketch->exponent, '\n',
                sketch->nonfinite, '\n', BucketBytes(*sketch));
  }
  return crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size());
}

std::string NameField(const std::string& name) {
  // JSON has no way to spell invalid UTF-8.
  if (!IsUtf8(name)) return Cat("\"name_base64\": \"", ToBase64(name), '"');
  return "\"name\": " + nlohmann::json(name).dump(-1, ' ', /*ensure_ascii=*/true);
}

std::string EntryText(const std::string& name, const LockedTensor& tensor) {
  std::string text = Cat('{', NameField(name), ", \"dtype\": \"", Name(tensor.dtype),
                         "\", \"shape\": ", nlohmann::json(tensor.shape).dump(), ", \"sha256\": \"",
                         tensor.sha256, '"');
  if (!tensor.sketches)
    return Cat(text, ", \"crc32\": ", EntryCrc(name, tensor, std::nullopt), '}');
  const Sketch sketch = tensor.sketch();
  text += ", \"norm\": ";
  // Scientific notation has one shortest form, and no reader takes it for an integer.
  std::array<char, 32> norm;
  text.append(norm.data(), std::to_chars(norm.data(), norm.data() + norm.size(), sketch.norm,
                                         std::chars_format::scientific)
                               .ptr);
  if (sketch.exponent != 0) text += Cat(", \"exponent\": ", sketch.exponent);
  if (sketch.nonfinite != 0) text += Cat(", \"nonfinite\": ", sketch.nonfinite);
  return Cat(text, ", \"crc32\": ", EntryCrc(name, tensor, sketch), ", \"sketch\": \"",
             ToBase64(BucketBytes(sketch)), "\"}");
}

[[noreturn]] void ThrowDamagedLock(const std::filesystem::path& path, std::string_view cause) {
  ThrowArtifactError(path, Cat("the lock is damaged: ", cause));
}

// Reads the fields of one JSON object, and names it in every error.
class LockFields {
 public:
  LockFields(const nlohmann::json& object, const std::filesystem::path& path, std::string owner)
      : object_(object), path_(path), owner_(std::move(owner)) {
    if (!object.is_object()) Refuse("is not an object");
  }

  [[noreturn]] void Refuse(std::string_view cause) const {
    ThrowDamagedLock(path_, Cat(owner_, ' ', cause));
  }

  void Require(bool valid, std::string_view key) const {
    if (!valid) Refuse(Cat("has an invalid \"", key, '"'));
  }

  bool Has(const char* key) const { return object_.contains(key); }

  const nlohmann::json& At(const char* key) const {
    if (!Has(key)) Refuse(Cat("has no \"", key, '"'));
    return object_.at(key);
  }

  const std::string& Text(const char* key) const {
    Require(At(key).is_string(), key);
    return At(key).get_ref<const std::string&>();
  }

  std::string Base64(const char* key) const {
    std::optional<std::string> bytes = FromBase64(Text(key));
    Require(bytes.has_value(), key);
    return std::move(bytes).value_or("");
  }

  std::int64_t Integer(const char* key, std::int64_t least = 0,
                       std::int64_t most = std::numeric_limits<std::int64_t>::max()) const {
    Require(At(key).is_number_integer(), key);
    const auto value = At(key).get<std::int64_t>();
    Require(value >= least && value <= most, key);
    return value;
  }

 private:
  const nlohmann::json& object_;
  const std::filesystem::path& path_;
  std::string owner_;
};

Shape ReadLockedShape(const LockFields& fields, DType dtype) {
  const nlohmann::json& dimensions = fields.At("shape");
  const auto is_integer = [](const nlohmann::json& value) { return value.is_number_integer(); };
  fields.Require(
      dimensions.is_array() && std::all_of(dimensions.begin(), dimensions.end(), is_integer),
      "shape");
  auto shape = dimensions.get<Shape>();
  fields.Require(StorageBytes(dtype, shape).has_value(), "shape");
  return shape;
}

Sketch ReadLockedSketch(const LockFields& fields) {
  Sketch sketch;
  fields.Require(fields.At("norm").is_number(), "norm");
  sketch.norm = fields.At("norm").get<double>();
  fields.Require(std::isfinite(sketch.norm) && sketch.norm >= 0, "norm");
  if (fields.Has("exponent")) {
    sketch.exponent =
        static_cast<int>(fields.Integer("exponent", -kMaxNormExponent, kMaxNormExponent));
  }
  if (fields.Has("nonfinite")) sketch.nonfinite = fields.Integer("nonfinite");

  const std::string bytes = fields.Base64("sketch");
  fields.Require(bytes.size() == sizeof sketch.buckets, "sketch");
  std::memcpy(sketch.buckets.data(), bytes.data(), sizeof sketch.buckets);
  for (const float bucket : sketch.buckets) fields.Require(std::isfinite(bucket), "sketch");
  return sketch;
}

LockedTensor ReadLockedTensor(const LockFields& fields, std::string_view name,
                              const std::shared_ptr<Spill>& sketches) {
  const std::optional<DType> dtype = FindDType(fields.Text("dtype"));
  if (!dtype || *dtype == DType::kUnknown) {
    fields.Refuse(Cat("has the dtype ", Quoted(fields.Text("dtype")),
                      ", which this release of ckptest does not know"));
  }
  LockedTensor tensor = {*dtype, ReadLockedShape(fields, *dtype), fields.Text("sha256")};
  std::optional<Sketch> sketch;
  if (fields.Has("sketch") || fields.Has("norm"))
    tensor.KeepSketch(sketch.emplace(ReadLockedSketch(fields)), sketches);
  fields.Require(tensor.sha256.size() == 64 &&
                     tensor.sha256.find_first_not_of("0123456789abcdef") == std::string::npos,
                 "sha256");
  if (fields.Integer("crc32") != EntryCrc(name, tensor, sketch)) {
    fields.Refuse("does not match its \"crc32\", so it was changed after it was written");
  }
  return tensor;
}

std::int64_t KnownLockVersion(const nlohmann::json& root, const std::filesystem::path& path) {
  if (!root.is_object() || !root.contains("format") || root.at("format") != kLockFormat) {
    ThrowArtifactError(path, Cat("this is not a lock: it has no \"format\": \"", kLockFormat, '"'));
  }
  const std::int64_t version = LockFields(root, path, "it").Integer("version", 1);
  if (version > kLockVersion) {
    ThrowArtifactError(path, Cat("the lock has version ", version,
                                 ", which is newer than this release of ckptest reads (version ",
                                 kLockVersion, "): upgrade ckptest"));
  }
  return version;
}

// The keys may come in any order, so the entries are read before the version is known. What is
// wrong with one is told last: a newer lock, or another file, is no damaged lock.
class LockEntries {
 public:
  explicit LockEntries(const std::filesystem::path& path) : path_(path) {}

  void Take(const nlohmann::json& entry) {
    ++count_;
    if (fault_) return;
    try {
      const LockFields unnamed(entry, path_, Cat("entry ", count_));
      std::string name =
          unnamed.Has("name_base64") ? unnamed.Base64("name_base64") : unnamed.Text("name");
      auto tensor = std::make_shared<const LockedTensor>(
          ReadLockedTensor(LockFields(entry, path_, EntryOf(name)), name, sketches_));
      tensors_.emplace_back(std::move(name), std::move(tensor));
    } catch (const ArtifactError&) {
      fault_ = std::current_exception();
    }
  }

  LockData Finish(nlohmann::json root) {
    const DismantleAtExit guard(root);
    const bool has_sketches = KnownLockVersion(root, path_) == kVersionWithSketches;
    const LockFields header(root, path_, "it");
    header.Require(header.At("tensors").is_array(), "tensors");
    if (const std::int64_t count = header.Integer("count", 1); count != count_) {
      header.Refuse(
          Cat("lists ", Count(count_, "tensor"), ", but its \"count\" is ", Count(count)));
    }
    if (fault_) std::rethrow_exception(fault_);

    std::ranges::sort(tensors_);
    LockData lock = {{}, {}, path_, {}};
    for (auto& [name, tensor] : tensors_) {
      if (!lock.names.empty() && lock.names.back() == name)
        ThrowDamagedLock(path_, EntryOf(name) + " appears twice");
      if (has_sketches != (tensor->sketches != nullptr)) {
        ThrowDamagedLock(
            path_, EntryOf(name) + (has_sketches ? " has no \"sketch\""
                                                 : " has a \"sketch\", which version 2 does not"));
      }
      lock.names.push_back(std::move(name));
      lock.tensors.push_back(std::move(tensor));
    }
    return lock;
  }

 private:
  static std::string EntryOf(const std::string& name) { return "the entry of " + Quoted(name); }

  const std::filesystem::path& path_;
  std::shared_ptr<Spill> sketches_ = std::make_shared<Spill>(sizeof(Sketch));
  std::vector<std::pair<std::string, std::shared_ptr<const LockedTensor>>> tensors_;
  std::int64_t count_ = 0;
  std::exception_ptr fault_;
};

// A lock of millions of tensors is larger than any header. Weights that were given in its place
// are too, and must not be read into memory.
OpenOptions LimitsForLock(const File& file) {
  OpenOptions limits;
  if (file.size() <= limits.max_header_bytes) return limits;
  if (ReadString(file, 0, 256).find(kLockFormat) == std::string::npos) {
    ThrowArtifactError(file.path(), Cat("this is not a lock: it does not start with \"format\": \"",
                                        kLockFormat, '"'));
  }
  limits.max_header_bytes = limits.max_tensors * 2048;
  return limits;
}

}  // namespace

void WriteLockFile(const LockData& lock, const WriteAt& write) {
  constexpr std::size_t kPieceBytes = 1 << 20;
  std::string text =
      Cat("{\"format\": \"", kLockFormat,
          "\", \"version\": ", lock.has_sketches() ? kVersionWithSketches : kVersionWithoutSketches,
          ", \"count\": ", lock.names.size(), ", \"tensors\": [\n");
  std::int64_t written = 0;
  for (std::size_t i = 0; i < lock.names.size(); ++i) {
    const bool is_last = i + 1 == lock.names.size();
    text += EntryText(lock.names[i], *lock.tensors[i]) + (is_last ? "\n]}\n" : ",\n");
    if (text.size() < kPieceBytes && !is_last) continue;
    write(std::exchange(written, written + std::ssize(text)), text);
    text.clear();
  }
}

LockData ReadLockFile(const std::filesystem::path& path) {
  try {
    LockEntries entries(path);
    const JsonList list = {
        .key = "tensors",
        .take = [&](const std::string&, const nlohmann::json& entry) { entries.Take(entry); }};
    return entries.Finish(ReadJsonFile(path, LimitsForLock(*File::Open(path)), list));
  } catch (const IoError&) {
    throw;
  } catch (const ArtifactError& error) {
    ThrowArtifactError(path, [&](Voice voice) {
      return Cat(
          CauseOf(error, voice),
          "\n  to make a lock, run `ckptest lock CHECKPOINT -o LOCK` on weights that you trust",
          Say(voice, ", or call Lock::Of(checkpoint).Write(path)", ""));
    });
  } catch (const std::bad_alloc&) {
    ThrowIoError(path, "there is not enough memory to read the lock");
  }
}

}  // namespace ckptest::detail
