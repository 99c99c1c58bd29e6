// Small pieces of wording. None depends on the locale.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace ckptest::detail {

// Makes text from a file safe to print: control characters, direction marks and invalid UTF-8
// become \n, \x1b and so on, and GoogleTest's "[  SKIPPED ]", which ctest looks for, is defused.
std::string Escape(std::string_view text);

// Escape, with the middle of a very long name left out.
std::string NameText(std::string_view name);
std::string Quoted(std::string_view name);  // The same in double quotes.
std::string PathText(const std::filesystem::path& path);

std::string Figure(double value, int digits = 3);  // 0.0713, 1.41, 2.5e-08, inf, NaN.
std::string Exact(double value);                   // The shortest text that reads back as `value`.
// With enough digits to tell `value` from `other`: 0.99957 beside 1, 0.10003 beside 0.1.
std::string FigureBeside(double value, double other);

std::string Count(std::int64_t count);  // "12,345"
// "1 tensor", "2,048 tensors". `plural` is for nouns that do not just add an s.
std::string Count(std::int64_t count, std::string_view noun, std::string_view plural = {});
std::string ByteSize(std::int64_t bytes);  // "512 B", "4.6 GiB"

std::string ShapeText(std::span<const std::int64_t> shape);  // "[4096,11008]"

std::string Join(std::span<const std::string> parts, std::string_view separator);

inline void AppendText(std::string& out, std::string_view text) { out += text; }
inline void AppendText(std::string& out, char letter) { out += letter; }
void AppendText(std::string& out, std::integral auto number) { out += std::to_string(number); }

// Joins text and integers: Cat("rank ", 3). Floats go through Figure or Exact first.
template <class... Parts>
std::string Cat(const Parts&... parts) {
  static_assert(!(std::floating_point<Parts> || ...));
  std::string out;
  (AppendText(out, parts), ...);
  return out;
}

}  // namespace ckptest::detail
