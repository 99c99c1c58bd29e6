// All that ckptest knows of UTF-8, UTF-16 and UTF-32. Names in files may be any bytes, so nothing
// here throws, and a byte that starts no valid character counts as a character of its own.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ckptest::detail {

bool IsUtf8(std::string_view text);

// Text that JSON can hold: as it is if it is UTF-8, and otherwise as Escape gives it.
std::string ValidUtf8(std::string_view text);

struct Character {
  std::optional<char32_t> code;  // Nullopt for a byte that is not valid UTF-8.
  std::size_t bytes = 1;
};

Character FirstCharacter(std::string_view text);  // `text` is not empty.
std::size_t CountCharacters(std::string_view text);
std::string_view FirstCharacters(std::string_view text, std::size_t count);  // All, if fewer.

// For text files as editors and Windows shells save them. Drops a byte-order mark, and converts
// UTF-16 of either byte order, which without a mark is told by its first character being ASCII.
// Anything else passes unchanged. Broken UTF-16 ends in invalid UTF-8, so that whatever parses the
// text refuses it, and says where.
std::string AsUtf8(std::string_view text);

// What is no character, such as a lone surrogate, gives invalid UTF-8.
std::string Utf32ToUtf8(std::u32string_view text);

// Appends a byte for each character, and gives the length of `text` that it used: all but a last
// character that is cut short. Nullopt if the text is not UTF-8, or has a character above U+00FF.
std::optional<std::size_t> Utf8ToLatin1(std::string_view text, std::vector<std::byte>& out);

}  // namespace ckptest::detail
