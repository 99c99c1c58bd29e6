// Protocol 2 has no opcode for bytes. It writes them as text with one code point for each byte, and
// a call that would encode that as Latin-1.
#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "formats/pickle/pickle.h"
#include "text/errors.h"
#include "text/unicode.h"

namespace ckptest::detail::pickle {
namespace {

constexpr std::int64_t kLatin1BlockBytes = 64 << 10;

// Appends to `out`, and gives the length of `text` that it used: all but a split last character.
std::int64_t NarrowToLatin1(std::string_view text, const Region& source,
                            std::vector<std::byte>& out) {
  const std::optional<std::size_t> used = Utf8ToLatin1(text, out);
  if (!used || (*used == 0 && !text.empty())) {
    source.Fail("the pickle is damaged: a byte string is not Latin-1");
  }
  return static_cast<std::int64_t>(*used);
}

// Long Latin-1 text. One pass notes where each block begins, so that any part can be read later.
class Latin1Source final : public ByteSource {
 public:
  explicit Latin1Source(Region text) : text_(std::move(text)) {
    RegionReader reader(text_);
    std::vector<std::byte> block;
    for (Start start = {}; start.text < text_.size(); starts_.push_back(start)) {
      start.text += Narrow(reader, start.text, block);
      start.bytes += std::ssize(block);
    }
  }

  std::int64_t size() const override { return starts_.back().bytes; }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(*this);
  }
  ReadPattern pattern() const override { return text_.bytes->pattern(); }

 private:
  struct Start {
    std::int64_t text = 0;
    std::int64_t bytes = 0;
  };

  class Cursor final : public ByteCursor {
   public:
    explicit Cursor(const Latin1Source& source) : source_(source), reader_(source.text_) {}

    void Read(std::int64_t offset, std::span<std::byte> out) override {
      while (!out.empty()) {
        if (offset < begin_ || offset >= begin_ + std::ssize(block_)) Load(offset);
        const auto available = std::span(block_).subspan(offset - begin_);
        const std::size_t count = std::min(available.size(), out.size());
        std::copy_n(available.begin(), count, out.begin());
        out = out.subspan(count);
        offset += static_cast<std::int64_t>(count);
      }
    }

   private:
    void Load(std::int64_t offset) {
      const auto next = std::partition_point(source_.starts_.begin(), source_.starts_.end(),
                                             [offset](Start at) { return at.bytes <= offset; });
      begin_ = std::prev(next)->bytes;
      source_.Narrow(reader_, std::prev(next)->text, block_);
      if (begin_ + std::ssize(block_) != next->bytes) {
        ThrowIoError(source_.text_.file->path(), "has changed since it was opened; open it again");
      }
    }

    const Latin1Source& source_;
    RegionReader reader_;
    std::vector<std::byte> block_;
    std::int64_t begin_ = 0;
  };

  std::int64_t Narrow(RegionReader& reader, std::int64_t begin,
                      std::vector<std::byte>& block) const {
    block.clear();
    const std::int64_t length = std::min(kLatin1BlockBytes, text_.size() - begin);
    return NarrowToLatin1(reader.View(begin, length), text_, block);
  }

  Region text_;
  std::vector<Start> starts_ = {Start()};
};

struct SpelledString {
  Value literal;  // Text or bytes, held or long.
  bool latin1;
};

bool IsByteStringCall(Value value) {
  const std::string_view name = value.class_name();
  return name == "_codecs.encode" || name == "__builtin__.bytes" || name == "builtins.bytes" ||
         name == "__builtin__.bytearray" || name == "builtins.bytearray";
}

std::optional<SpelledString> SpellingOf(Value value) {
  bool latin1 = false;
  // The most is bytearray(_codecs.encode(text, "latin1")).
  for (int calls = 0; calls < 2 && IsByteStringCall(value); ++calls) {
    const Value arguments = value.arguments();
    latin1 = arguments.items().size() > 1;
    if (latin1 && arguments[1].text() != "latin1" && arguments[1].text() != "latin-1") return {};
    value = arguments.items().empty() ? Value::String(Kind::kBytes, "") : arguments[0];
  }
  if (!value.is(Kind::kText) && !value.is(Kind::kBytes) && !value.is_long()) return {};
  return SpelledString{value, latin1};
}

}  // namespace

bool IsByteString(Value value) {
  return !value.is(Kind::kText) && !value.is(Kind::kLongText) && SpellingOf(value).has_value();
}

std::int64_t StringCost(Value value) {
  const auto spelling = SpellingOf(value);
  return spelling ? spelling->literal.size() : 0;
}

std::optional<Region> StringContent(const Pickle& pickle, Value value) {
  const auto spelling = SpellingOf(value);
  if (!spelling) return std::nullopt;
  if (spelling->literal.is_long()) {
    Region content = pickle.source.Slice(spelling->literal.offset(), spelling->literal.size());
    return spelling->latin1 ? content.DecodedAs(std::make_shared<Latin1Source>(content)) : content;
  }
  std::string_view text = spelling->literal.text();
  std::vector<std::byte> bytes;
  if (spelling->latin1) {
    while (!text.empty()) text.remove_prefix(NarrowToLatin1(text, pickle.source, bytes));
  } else {
    const auto raw = std::as_bytes(std::span(text));
    bytes.assign(raw.begin(), raw.end());
  }
  return pickle.source.DecodedAs(OwnedBytes(std::move(bytes)));
}

std::string LoadString(const Pickle& pickle, Value value) {
  if (value.is(Kind::kText) || value.is(Kind::kBytes)) return std::string(value.text());
  const auto content = StringContent(pickle, value);
  return content ? ReadString(*content->bytes, 0, content->size()) : std::string();
}

std::string LoadStringStart(const Pickle& pickle, Value value, std::int64_t bytes) {
  const auto spelling = SpellingOf(value);
  if (!spelling) return {};
  const Value literal = spelling->literal;
  const std::int64_t length = std::min(literal.size(), spelling->latin1 ? 2 * bytes : bytes);
  std::string start = literal.is_long() ? ReadString(*pickle.source.bytes, literal.offset(), length)
                                        : std::string(literal.text().substr(0, length));
  if (!spelling->latin1) return start;
  std::vector<std::byte> narrow;
  NarrowToLatin1(start, pickle.source, narrow);
  return {reinterpret_cast<const char*>(narrow.data()),
          std::min<std::size_t>(narrow.size(), bytes)};
}

}  // namespace ckptest::detail::pickle
