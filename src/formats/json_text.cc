#include "formats/json_text.h"

#include <algorithm>
#include <istream>
#include <limits>
#include <new>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "formats/limits.h"
#include "formats/non_checkpoints.h"
#include "io/file.h"
#include "io/read_watch.h"
#include "text/errors.h"
#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail {
namespace {

// The position of the quote that closes the string opened at `open`, or else the end.
std::size_t EndOfJsonString(std::string_view text, std::size_t open) {
  std::size_t at = open + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at, text.size());
}

// nlohmann's parser has no way to accept Python's NaN and Infinity. They travel through it as
// numbers of the same length, so that columns stay right, marked by a capital E that no other
// number is left with.
struct NonFiniteWord {
  std::string_view word;
  std::string_view stand_in;
  double value;
};

constexpr NonFiniteWord kNonFiniteWords[] = {
    {"NaN", "0E0", std::numeric_limits<double>::quiet_NaN()},
    {"Infinity", "0E000000", std::numeric_limits<double>::infinity()},
    {"-Infinity", "-0E000000", -std::numeric_limits<double>::infinity()},
};

void DisguiseNonFiniteWords(std::string& text) {
  const auto is_delimiter = [](char c) {
    return c <= ' ' || c == '"' || c == ',' || c == ':' || c == '[' || c == ']' || c == '}';
  };
  for (auto at = text.begin(); at < text.end();) {
    if (*at == '"') {
      at = text.begin() + std::min(EndOfJsonString(text, at - text.begin()) + 1, text.size());
      continue;
    }
    const auto end = is_delimiter(*at) ? at + 1 : std::find_if(at, text.end(), is_delimiter);
    std::replace(at, end, 'E', 'e');
    for (const NonFiniteWord& special : kNonFiniteWords) {
      if (std::string_view(at, end) == special.word) {
        std::copy(special.stand_in.begin(), special.stand_in.end(), at);
      }
    }
    at = end;
  }
}

// The text, a piece at a time.
class JsonText final : public std::streambuf {
 public:
  explicit JsonText(Bytes bytes) : bytes_(std::move(bytes)), cursor_(bytes_->OpenCursor()) {}

  [[noreturn]] void RefuseAt(const Path& path, std::int64_t offset, std::string_view cause) const {
    JsonText again(bytes_);
    std::int64_t line = 1;
    std::int64_t column = 1;
    for (std::int64_t at = 0; at < std::min(offset, bytes_->size()); ++at) {
      const bool ends_line = again.sbumpc() == '\n';
      line += ends_line ? 1 : 0;
      column = ends_line ? 1 : column + 1;
    }
    ThrowArtifactError(path, Cat(offset < bytes_->size() ? "invalid JSON" : "truncated JSON",
                                 " at line ", line, ", column ", column, ": ", cause));
  }

  // The parser takes a NUL for the end of the text.
  void RequireNoNulSoFar(const Path& path) const {
    if (first_nul_) RefuseAt(path, *first_nul_, "a NUL byte");
  }

 private:
  int_type underflow() override {
    piece_.resize(std::min<std::int64_t>(1 << 16, bytes_->size() - next_));
    if (piece_.empty()) return traits_type::eof();
    cursor_->Read(next_, std::as_writable_bytes(std::span(piece_)));
    if (const std::size_t nul = piece_.find('\0'); nul != piece_.npos && !first_nul_)
      first_nul_ = next_ + nul;
    next_ += std::ssize(piece_);
    setg(piece_.data(), piece_.data(), piece_.data() + piece_.size());
    return traits_type::to_int_type(piece_[0]);
  }

  Bytes bytes_;
  std::unique_ptr<ByteCursor> cursor_;
  std::string piece_;
  std::int64_t next_ = 0;
  std::optional<std::int64_t> first_nul_;
};

// Builds the document without recursion, and refuses what nlohmann's own builder lets through.
class StrictJsonBuilder final : public nlohmann::json::json_sax_t {
 public:
  using Json = nlohmann::json;

  StrictJsonBuilder(Json& root, const JsonText& text, const Path& path, const OpenOptions& options,
                    const JsonList& list, bool is_disguised)
      : next_(&root),
        text_(text),
        path_(path),
        options_(options),
        list_(list),
        is_disguised_(is_disguised) {}

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(std::int64_t value) override { return Add(value); }
  bool number_unsigned(std::uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string& spelling) override {
    for (const NonFiniteWord& special : kNonFiniteWords) {
      if (is_disguised_ && spelling == special.stand_in) value = special.value;
    }
    return Add(value);
  }
  bool string(std::string& value) override { return Add(value); }
  bool binary(Json::binary_t&) override { return false; }
  bool start_object(std::size_t) override { return Enter(Json::object()); }
  bool start_array(std::size_t) override { return Enter(Json::array()); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }

  bool key(std::string& name) override {
    const auto [member, is_new] = open_.back()->get_ref<Json::object_t&>().try_emplace(name);
    if (!is_new)
      ThrowArtifactError(path_, Cat("duplicate key ", Quoted(name), " in a JSON object"));
    next_ = &member->second;
    if (open_.size() == 1) in_list_ = list_.take && name == list_.key;
    return true;
  }

  bool parse_error(std::size_t read, const std::string&, const Json::exception& error) override {
    text_.RequireNoNulSoFar(path_);
    text_.RefuseAt(path_, static_cast<std::int64_t>(read) - 1, JsonErrorCause(error));
  }

 private:
  Json& NextSlot() {
    return !open_.empty() && open_.back()->is_array() ? open_.back()->emplace_back() : *next_;
  }
  bool Add(Json value) {
    NextSlot() = std::move(value);
    return HandOver();
  }
  bool Enter(Json container) {
    RequireWithinLimit(path_, "the depth of JSON nesting", open_.size() + 1, options_, kMaxNesting);
    open_.push_back(&(NextSlot() = std::move(container)));
    return true;
  }
  bool Leave() {
    open_.pop_back();
    return HandOver();
  }
  bool HandOver() {
    if (!in_list_ || open_.size() != 2 || open_.back()->is_object() != list_.is_object) return true;
    const auto item = open_.back()->begin();
    list_.take(open_.back()->is_object() ? item.key() : std::string(), *item);
    Dismantle(*open_.back());
    return true;
  }

  Json* next_;
  std::vector<Json*> open_;
  const JsonText& text_;
  const Path& path_;
  const OpenOptions& options_;
  const JsonList& list_;
  bool is_disguised_;
  bool in_list_ = false;
};

nlohmann::json BuildJson(Bytes utf8, const Path& path, const OpenOptions& options,
                         const JsonList& list, bool is_disguised) {
  JsonText text(std::move(utf8));
  std::istream stream(&text);
  nlohmann::json root;
  const DismantleAtExit guard(root);
  StrictJsonBuilder builder(root, text, path, options, list, is_disguised);
  nlohmann::json::sax_parse(stream, &builder);
  text.RequireNoNulSoFar(path);
  return std::exchange(root, nullptr);
}

// Only a document that was let past the default limit on nesting has anything deeper.
void DismantleToDepth(nlohmann::json& value, std::int64_t depth) noexcept {
  if (depth == 0) return;
  if (auto* items = value.get_ptr<nlohmann::json::array_t*>()) {
    for (nlohmann::json& item : *items) DismantleToDepth(item, depth - 1);
    items->clear();
  } else if (auto* members = value.get_ptr<nlohmann::json::object_t*>()) {
    for (auto& member : *members) DismantleToDepth(member.second, depth - 1);
    members->clear();
  }
}

}  // namespace

void Dismantle(nlohmann::json& value) noexcept {
  DismantleToDepth(value, OpenOptions().max_nesting);
}

bool StartsAsJsonObject(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  return first != text.npos && text[first] == '{';
}

std::string JsonErrorCause(const std::exception& error) {
  std::string_view cause = error.what();
  for (const std::string_view preamble_end : {"] ", " - "}) {
    const std::size_t at = cause.find(preamble_end);
    if (at != cause.npos) cause.remove_prefix(at + preamble_end.size());
  }
  return NameText(cause.substr(0, cause.find("; last read")));
}

std::int64_t MostKeysAtDepth(std::string_view text, int depth) {
  std::int64_t level = 0;
  std::int64_t keys = 0;
  std::int64_t most = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      at = EndOfJsonString(text, at);
    } else if (text[at] == '{') {
      if (++level == depth) keys = 0;
    } else if (text[at] == '}') {
      --level;
    } else if (text[at] == ':' && level == depth) {
      most = std::max(most, ++keys);
    }
  }
  return most;
}

nlohmann::json ParseJson(std::string_view text, const Path& path, const OpenOptions& options,
                         const JsonList& list) {
  std::string utf8 = AsUtf8(text);
  DisguiseNonFiniteWords(utf8);
  return BuildJson(BorrowedBytes(std::as_bytes(std::span(utf8))), path, options, list,
                   /*is_disguised=*/true);
}

nlohmann::json ReadJsonFile(const Path& given, const OpenOptions& options, const JsonList& list) {
  const FilePtr file = File::Open(given);
  const Path& path = file->path();
  return WatchingReads([&] {
    const std::string head = ReadHead(*file);
    if (const auto placeholder = DescribePlaceholder(head)) {
      ThrowArtifactError(path, Cat("not JSON: ", *placeholder));
    }
    RequireWithinLimit(path, "the JSON file's size in bytes", file->size(), options,
                       kMaxHeaderBytes);
    try {
      // The parser skips a byte-order mark, but UTF-16 has to be converted first.
      if (list.take && head.find('\0') == head.npos)
        return BuildJson(file, path, options, list, /*is_disguised=*/false);
      return ParseJson(ReadString(*file, 0, file->size()), path, options, list);
    } catch (const std::bad_alloc&) {
      ThrowIoError(path, "there is not enough memory to read its JSON");
    }
  });
}

}  // namespace ckptest::detail
