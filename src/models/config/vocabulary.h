// The tokens of a Hugging Face folder. tokenizer.json may have tens of megabytes, so it is
// streamed, and only the tokens are kept.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "models/config/settings.h"

namespace ckptest::detail {

struct Token {
  std::int64_t id = 0;
  std::string text;
  bool is_added = false;
};

struct Vocabulary {
  std::vector<Token> tokens;  // By id, each at most once. There may be gaps.
  std::string key;            // The file or the GGUF key that they came from. Empty if none.
  bool is_whole = false;      // If not, only added tokens are known.

  const Token* Find(std::int64_t id) const;
};

// From tokenizer.json, or else vocab.json or vocab.txt, with the added tokens of added_tokens.json
// and `tokenizer_config`. SentencePiece's and tiktoken's own files are not read. Throws
// ArtifactError for a broken file.
Vocabulary ReadVocabulary(const std::filesystem::path& folder,
                          const std::optional<Settings>& tokenizer_config);

}  // namespace ckptest::detail
