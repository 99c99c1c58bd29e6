// Takes a tensor's name apart, for the rules that go by it.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace ckptest::detail {

// The parts between dots and slashes. There is at least one.
std::vector<std::string_view> DottedParts(std::string_view name);

bool IsNumberPart(std::string_view part);

// Whether one of the name's dotted parts is a number, as those of layers and experts are.
bool IsNumberedName(std::string_view name);

// Text in lower case with a space round each word, so that " pos " is not found in "post_norm".
class NameWords {
 public:
  explicit NameWords(std::string_view text) { Append(text); }

  void Append(std::string_view text);
  bool HasAny(std::initializer_list<std::string_view> phrases) const;

 private:
  std::string words_ = " ";
};

// The parts of "model.embed_tokens.weight" that say what it is: the last two that are not numbers.
struct NameEnding {
  std::string_view module;
  std::string_view parameter;
};

NameEnding EndingOfName(std::string_view name);

// What namesakes have in common: "layers.3.fc1.weight" is "layers.#.fc1.weight" with the numbers
// {"3"}. Digits in the last part, or after a letter in the part before it, say what the tensor is,
// not where it is.
struct NamePattern {
  std::string text;
  std::vector<std::string_view> numbers;
  bool has_nameless_module = false;  // As in "mlp.2.weight".
};

NamePattern PatternOfName(std::string_view name);

}  // namespace ckptest::detail
