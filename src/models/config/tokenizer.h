// What a model's tokenizer is, from the files of its folder or from a GGUF's keys:
//
//   const TokenizerDescription tokenizer = DescribeTokenizerIn(folder);
//   for (const SpecialId& end : tokenizer.special.at("eos")) Print(end.id, end.key);
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "models/config/settings.h"
#include "models/config/vocabulary.h"

namespace ckptest::detail {

inline constexpr std::string_view kSpecialRoles[] = {"eos", "bos", "pad", "unk"};

struct SpecialId {
  std::int64_t id = 0;
  std::string key;           // "eos_token_id in config.json"
  bool is_converted = true;  // llama.cpp's converter takes it from there.
};

struct ChatTemplate {
  std::string text;
  std::string key;
};

struct TokenizerDescription {
  bool is_there = false;   // Without it, config.json may still give special ids.
  std::string gguf_model;  // tokenizer.ggml.model, which tells how the tokens were respelt.
  Vocabulary vocabulary;
  // For each of kSpecialRoles, every id that has it. The tokenizer's own comes first.
  std::map<std::string_view, std::vector<SpecialId>> special;
  std::map<std::string, ChatTemplate> templates;  // The usual one is "default".
};

// These throw ArtifactError for a broken file, and for a key of the wrong type.
TokenizerDescription DescribeTokenizerIn(const std::filesystem::path& folder);
TokenizerDescription DescribeGgufTokenizer(const Settings& keys);

}  // namespace ckptest::detail
