#include "formats/gguf/header.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_set>
#include <utility>

#include "formats/extents.h"
#include "formats/gguf/stream.h"
#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// In the order of their ids.
enum class GgufValueType {
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kF32,
  kBool,
  kString,
  kArray,
  kU64,
  kI64,
  kF64
};

// The size of a value of each type; for strings and arrays, of an empty one.
int GgufValueBytes(GgufValueType type) {
  constexpr int kBytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};
  return kBytes[static_cast<int>(type)];
}

constexpr int kGgufSmallestKey = 13;
constexpr int kGgufSmallestTensorInfo = 24;

GgufValueType ReadGgufValueType(GgufStream& in) {
  const auto id = in.Read<std::uint32_t>();
  if (id > static_cast<std::uint32_t>(GgufValueType::kF64)) {
    ThrowArtifactError(in.path(), Cat(in.Subject(), " has the unknown value type ", id,
                                      ", at byte ", in.position() - 4));
  }
  return static_cast<GgufValueType>(id);
}

struct GgufArrayStart {
  GgufValueType type;
  std::uint64_t count;
};

GgufArrayStart ReadGgufArrayStart(GgufStream& in, std::size_t depth) {
  RequireWithinLimit(in.path(), "the depth of nested arrays", depth, in.options(), kMaxNesting);
  const GgufArrayStart array{ReadGgufValueType(in), in.Read<std::uint64_t>()};
  in.RequireRoom(array.count, GgufValueBytes(array.type));
  return array;
}

// Returns whether it is an array of arrays.
bool SkipGgufValue(GgufStream& in, GgufValueType type) {
  bool is_nested = false;
  std::vector<GgufArrayStart> unread = {{type, 1}};
  while (!unread.empty()) {
    GgufArrayStart& items = unread.back();
    if (items.type == GgufValueType::kArray && items.count > 0) {
      --items.count;
      unread.push_back(ReadGgufArrayStart(in, unread.size()));
      is_nested = is_nested || unread.back().type == GgufValueType::kArray;
      continue;
    }
    if (items.type == GgufValueType::kString) {
      in.SkipTexts(items.count);
    } else {
      in.Skip(items.count, GgufValueBytes(items.type));
    }
    unread.pop_back();
  }
  return is_nested;
}

nlohmann::json ReadGgufValue(GgufStream& in, GgufValueType type, std::size_t depth = 1) {
  // clang-format off
  switch (type) {
    case GgufValueType::kU8: return in.Read<std::uint8_t>();
    case GgufValueType::kI8: return in.Read<std::int8_t>();
    case GgufValueType::kU16: return in.Read<std::uint16_t>();
    case GgufValueType::kI16: return in.Read<std::int16_t>();
    case GgufValueType::kU32: return in.Read<std::uint32_t>();
    case GgufValueType::kI32: return in.Read<std::int32_t>();
    case GgufValueType::kU64: return in.Read<std::uint64_t>();
    case GgufValueType::kI64: return in.Read<std::int64_t>();
    case GgufValueType::kF32: return in.Read<float>();
    case GgufValueType::kF64: return in.Read<double>();
    case GgufValueType::kBool: return in.Read<std::uint8_t>() != 0;
    case GgufValueType::kString: return in.ReadText();
    case GgufValueType::kArray: break;
  }
  // clang-format on
  const GgufArrayStart array = ReadGgufArrayStart(in, depth);
  nlohmann::json items = nlohmann::json::array();
  for (std::uint64_t i = 0; i < array.count; ++i) {
    items.push_back(ReadGgufValue(in, array.type, depth + 1));
  }
  return items;
}

std::int64_t ReadGgufSetting(GgufStream& in, GgufValueType type, std::int64_t least) {
  const nlohmann::json value =
      type == GgufValueType::kArray ? nlohmann::json() : ReadGgufValue(in, type);
  const std::int64_t number = value.is_number_integer() ? value.get<std::int64_t>() : -1;
  if (number < least || number > UINT32_MAX) {
    ThrowArtifactError(in.path(), Cat(in.Subject(), " must be a 32-bit integer from ", least, " up",
                                      value.is_number() ? ", and is " + value.dump() : ""));
  }
  return number;
}

void ReadGgufHeaderKey(GgufStream& in, const std::string& key, GgufValueType type,
                       GgufHeader& header) {
  const auto note = [&](std::string_view fault) {
    header.key_faults.push_back(Cat("the key ", Quoted(key), ", ", fault));
  };
  const auto setting = [&](GgufValueType wanted, std::string_view type_name, std::int64_t least) {
    if (type != wanted) note(Cat("which llama.cpp refuses unless it is ", type_name));
    return ReadGgufSetting(in, type, least);
  };
  if (key.empty()) note("and libggml refuses an empty name");
  if (key.find('\0') != std::string::npos) note("which libggml ends at its NUL");
  if (key == "general.alignment") {
    header.alignment = setting(GgufValueType::kU32, "a u32", 1);
  } else if (key == "split.no") {
    header.split_number = setting(GgufValueType::kU16, "a u16", 0);
  } else if (key == "split.count") {
    header.split_count = setting(GgufValueType::kU16, "a u16", 0);
  } else if (key == "split.tensors.count") {
    header.split_tensors = setting(GgufValueType::kI32, "an i32", 0);
  } else if (key == "general.architecture" && type == GgufValueType::kString) {
    header.architecture = in.ReadText();
  } else if (SkipGgufValue(in, type)) {
    note("an array of arrays, which libggml refuses");
  }
}

// Calls visit(key, type) for each key, which must consume the value. Returns the tensor count.
template <class Visit>
std::uint64_t ReadGgufKeys(GgufStream& in, const Visit& visit) {
  in.NowReading("the counts of tensors and keys", "");
  const auto tensors = in.Read<std::uint64_t>();
  const auto keys = in.Read<std::uint64_t>();
  RequireWithinLimit(in.path(), "the tensor count", tensors, in.options(), kMaxTensors);
  in.NowReading(Cat("the list of ", keys, " keys"), "");
  in.RequireRoom(keys, kGgufSmallestKey);

  std::unordered_set<std::string> seen;
  for (std::uint64_t i = 0; i < keys; ++i) {
    in.NowReading(Cat("the name of key number ", i + 1), "");
    const std::string key = in.ReadText();
    if (!seen.insert(key).second) ThrowArtifactError(in.path(), Cat("duplicate key ", Quoted(key)));
    in.NowReading("key", key);
    visit(key, ReadGgufValueType(in));
  }
  return tensors;
}

std::int64_t ReadGgufSize(GgufStream& in, std::string_view what) {
  const auto size = in.Read<std::uint64_t>();
  if (std::cmp_greater(size, kAbsurdOffset)) {
    ThrowArtifactError(in.path(), Cat(in.Subject(), " has the absurd ", what, " ", size));
  }
  return static_cast<std::int64_t>(size);
}

GgufTensorInfo ReadGgufTensorInfo(GgufStream& in, std::uint64_t number) {
  GgufTensorInfo info;
  in.NowReading(Cat("the name of tensor number ", number), "");
  info.name = in.ReadText();
  in.NowReading("tensor", info.name);
  const auto rank = in.Read<std::uint32_t>();
  if (rank > in.options().max_rank) {
    RequireWithinLimit(in.path(), Cat("the rank of ", in.Subject()), rank, in.options(), kMaxRank);
  }
  for (std::uint32_t i = 0; i < rank; ++i) info.shape.push_back(ReadGgufSize(in, "dimension"));
  std::reverse(info.shape.begin(), info.shape.end());
  info.type_id = in.Read<std::uint32_t>();
  info.offset = ReadGgufSize(in, "offset");
  return info;
}

}  // namespace

GgufHeader ReadGgufHeader(const FilePtr& file, const OpenOptions& options) {
  GgufStream in(file, options);
  GgufHeader header;
  header.big_endian = in.big_endian();
  const std::uint64_t tensors = ReadGgufKeys(in, [&](const std::string& key, GgufValueType type) {
    ReadGgufHeaderKey(in, key, type, header);
  });

  in.NowReading(Cat("the list of ", tensors, " tensors"), "");
  in.RequireRoom(tensors, kGgufSmallestTensorInfo);
  for (std::uint64_t i = 0; i < tensors; ++i) {
    header.tensors.push_back(ReadGgufTensorInfo(in, i + 1));
  }
  header.size = in.position();
  header.data_start = header.Padded(header.size);
  return header;
}

nlohmann::json ReadGgufMetadata(const FilePtr& file, const OpenOptions& options) {
  GgufStream in(file, options);
  nlohmann::json metadata = nlohmann::json::object();
  ReadGgufKeys(in, [&](const std::string& key, GgufValueType type) {
    metadata[key] = ReadGgufValue(in, type);
  });
  return metadata;
}

}  // namespace ckptest::detail
