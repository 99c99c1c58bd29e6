#include "formats/non_checkpoints.h"

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>

#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kHeadBytes = 512;

struct ForeignSignature {
  std::string_view magic;
  std::string_view description;
  std::size_t offset = 0;
};

constexpr std::string_view kLfsPointerStart = "version https://git-lfs";
constexpr std::string_view kAnnexPointerStart = "/annex/objects/";
constexpr std::string_view kPlainPickle = "a plain pickle, which torch.save did not write";

constexpr ForeignSignature kForeignSignatures[] = {
    {"\x1F\x8B", "compressed with gzip; decompress it first"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd; decompress it first"},
    {"\3757zXZ", "compressed with xz; decompress it first"},
    {"1AY&SY", "compressed with bzip2; decompress it first", 4},
    {"7z\xBC\xAF", "a 7-Zip archive; unpack it first"},
    {"Rar!\x1A", "a RAR archive; unpack it first"},
    {"ustar", "a tar archive; unpack it first", 257},
    {"\177ELF", "an ELF program or library"},
    {"\x80\x02", kPlainPickle},
    {"\x80\x03", kPlainPickle},
    {"\x80\x04", kPlainPickle},
    {"\x80\x05", kPlainPickle},
};

std::string TrimmedText(std::string_view head) {
  std::string text = AsUtf8(head);
  text.erase(0, text.find_first_not_of(" \t\r\n"));
  return text;
}

std::string DescribeLfsPointer(std::string_view text) {
  constexpr std::string_view kSizeField = "\nsize ";
  std::int64_t size = 0;
  if (const std::size_t at = text.find(kSizeField); at != text.npos) {
    std::from_chars(text.data() + at + kSizeField.size(), text.data() + text.size(), size);
  }
  return Cat("it is a Git LFS pointer", size > 0 ? " to " + ByteSize(size) : "",
             "; fetch the content with `git lfs pull`");
}

// The start of a text on one line, since a server's answer usually says what went wrong.
std::string TextExcerpt(std::string_view text) {
  constexpr std::size_t kLength = 100;
  std::string line;
  for (const char letter : text) {
    const bool is_space = static_cast<unsigned char>(letter) <= ' ';
    if (!is_space || !line.ends_with(' ')) line += is_space ? ' ' : letter;
  }
  if (line.ends_with(' ')) line.pop_back();
  return Escape(line.substr(0, kLength)) + (line.size() > kLength ? "..." : "");
}

std::string HexExcerpt(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes.substr(0, 12)) {
    hex += Cat(' ', kDigits[byte >> 4], kDigits[byte & 15]);
  }
  return hex;
}

}  // namespace

std::string ReadHead(const File& file) {
  return ReadString(file, 0, std::min(file.size(), kHeadBytes));
}

bool LooksLikeText(std::string_view bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](unsigned char c) {
    return (c >= ' ' && c != 0xFF) || c == '\t' || c == '\n' || c == '\r';
  });
}

bool IsPointerToContent(std::string_view head) {
  const std::string text = TrimmedText(head);
  return text.starts_with(kLfsPointerStart) || text.starts_with(kAnnexPointerStart);
}

std::optional<std::string> DescribePlaceholder(std::string_view head) {
  if (head.empty()) return "the file is empty (0 bytes)";
  if (head.find_first_not_of('\0') == head.npos) {
    return Cat("it starts with ", Count(std::ssize(head), "byte"),
               " of zeros, as when a write or a download never finished");
  }
  const std::string text = TrimmedText(head);
  if (text.starts_with(kLfsPointerStart)) return DescribeLfsPointer(text);
  if (text.starts_with(kAnnexPointerStart)) {
    return "it is a git-annex pointer; fetch the content with `git annex get`";
  }
  if (text.starts_with('<') && LooksLikeText(text)) {
    return Cat("it is ", text.starts_with("<?xml") ? "XML" : "an HTML web page",
               ", as a failed download leaves: ", TextExcerpt(text));
  }
  return std::nullopt;
}

std::string DescribeNonCheckpoint(std::string_view head) {
  if (auto placeholder = DescribePlaceholder(head)) return *std::move(placeholder);
  if (head.size() < 16 && !LooksLikeText(head)) {
    return Cat("it has only ", Count(std::ssize(head), "byte"), ", and may be truncated");
  }
  for (const ForeignSignature& signature : kForeignSignatures) {
    if (head.substr(std::min(signature.offset, head.size())).starts_with(signature.magic)) {
      return Cat("it is ", signature.description);
    }
  }
  const std::string text = TrimmedText(head);
  if (!LooksLikeText(text)) {
    return Cat("it starts with the bytes", HexExcerpt(head),
               ", unlike safetensors, GGUF, PyTorch and NumPy files");
  }
  if (text.empty()) return "it is empty but for white space";
  if (text.starts_with('{')) return Cat("it is JSON: ", TextExcerpt(text));
  return Cat("it is text: ", TextExcerpt(text));
}

}  // namespace ckptest::detail
