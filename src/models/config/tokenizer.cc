#include "models/config/tokenizer.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "io/store.h"
#include "models/config/config_files.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::string KeyInFile(std::string_view key, const Settings& file) {
  return Cat(key, " in ", file.path().filename().string());
}

// "eos_token" is the token's text, or an object with that as its content.
void AddIdOfText(const Settings& file, const std::string& key, const Vocabulary& vocabulary,
                 std::vector<SpecialId>& ids) {
  const nlohmann::json* value = file.Find(key);
  if (value == nullptr) return;
  const auto text = value->is_object() ? file.Object(key)->Text("content") : file.Text(key);
  const auto token = std::ranges::find(vocabulary.tokens, text, &Token::text);
  if (token == vocabulary.tokens.end()) {
    // transformers appends it. Unused roles often keep a default text, so only the end counts.
    if (key == "eos_token" && text && !text->empty() && vocabulary.is_whole &&
        vocabulary.key == "tokenizer.json" && file.path().filename() == "tokenizer_config.json") {
      ids.push_back({vocabulary.tokens.back().id + 1,
                     KeyInFile(Cat("the new ", key, ' ', Quoted(*text)), file), false});
    }
    return;
  }
  ids.push_back({token->id, KeyInFile(key, file),
                 token->is_added && vocabulary.key == "tokenizer.json" &&
                     file.path().filename() == "tokenizer_config.json"});
}

// "eos_token_id" is one id or a list. A negative one stands for none.
void AddListedIds(const Settings& file, const std::string& key, std::vector<SpecialId>& ids) {
  const nlohmann::json* value = file.Find(key);
  if (value == nullptr) return;
  const bool is_converted = !value->is_array() && file.path().filename() == "config.json";
  for (const std::int64_t id :
       value->is_array() ? *file.Integers(key) : std::vector{*file.Integer(key)}) {
    if (id >= 0) ids.push_back({id, KeyInFile(key, file), is_converted});
  }
}

void AddTemplate(std::string name, ChatTemplate found, TokenizerDescription& tokenizer) {
  // A GGUF's key has no other letters.
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  found.text = WithUnixLines(found.text);  // Jinja does the same.
  tokenizer.templates.emplace(std::move(name), std::move(found));
}

// "chat_template" is one text, or a list of named ones.
void AddTemplatesOf(const Settings& file, TokenizerDescription& tokenizer) {
  const nlohmann::json* value = file.Find("chat_template");
  if (value == nullptr) return;
  const std::string key = KeyInFile("chat_template", file);
  if (!value->is_array()) {
    return AddTemplate("default", {*file.Text("chat_template"), key}, tokenizer);
  }
  for (const nlohmann::json& item : *value) {
    const Settings named(item, file.path());
    AddTemplate(named.Text("name").value_or(""), {named.Text("template").value_or(""), key},
                tokenizer);
  }
}

void ReadTemplates(const std::filesystem::path& folder, const std::optional<Settings>& config,
                   TokenizerDescription& tokenizer) {
  if (IsAbsent(folder / "chat_template.jinja")) {
    const std::optional<Settings> own = ReadSettingsIfThere(folder / "chat_template.json");
    if (own || config) AddTemplatesOf(own ? *own : *config, tokenizer);
    return;
  }
  AddTemplate("default", {ReadTextFile(folder / "chat_template.jinja"), "chat_template.jinja"},
              tokenizer);
  const std::filesystem::path more = folder / "additional_chat_templates";
  if (!IsFolder(more)) return;
  for (const std::filesystem::path name : ListFileNames(more)) {
    if (name.extension() != ".jinja") continue;
    AddTemplate(name.stem().string(), {ReadTextFile(more / name), name.string()}, tokenizer);
  }
}

}  // namespace

TokenizerDescription DescribeTokenizerIn(const std::filesystem::path& folder) {
  const auto read = [&](const char* name) { return ReadSettingsIfThere(folder / name); };
  const std::optional<Settings> own = read("tokenizer_config.json");
  const std::optional<Settings> map = read("special_tokens_map.json");
  const std::optional<Settings> config = read("config.json");
  const std::optional<Settings> generation = read("generation_config.json");

  TokenizerDescription tokenizer;
  tokenizer.vocabulary = ReadVocabulary(folder, own);
  ReadTemplates(folder, own, tokenizer);
  tokenizer.is_there = own || !tokenizer.vocabulary.key.empty() || !tokenizer.templates.empty() ||
                       !IsAbsent(folder / "tokenizer.model");
  for (const std::string_view role : kSpecialRoles) {
    std::vector<SpecialId>& ids = tokenizer.special[role];
    for (const std::optional<Settings>& file : {own, map}) {
      if (!file) continue;
      std::string key = Cat(role, "_token");
      // BERT's texts begin and end with tokens of other names.
      if (file->Find(key) == nullptr && role == "bos") key = "cls_token";
      if (file->Find(key) == nullptr && role == "eos") key = "sep_token";
      AddIdOfText(*file, key, tokenizer.vocabulary, ids);
    }
    for (const auto& file :
         {config, config ? config->Object("text_config") : std::nullopt, generation}) {
      if (file) AddListedIds(*file, Cat(role, "_token_id"), ids);
    }
  }
  return tokenizer;
}

TokenizerDescription DescribeGgufTokenizer(const Settings& keys) {
  TokenizerDescription tokenizer;
  tokenizer.gguf_model = keys.Text("tokenizer.ggml.model").value_or("");
  if (auto texts = keys.Texts("tokenizer.ggml.tokens")) {
    tokenizer.is_there = true;
    tokenizer.vocabulary = {{}, "tokenizer.ggml.tokens", true};
    std::vector<Token>& tokens = tokenizer.vocabulary.tokens;
    tokens.reserve(texts->size());
    for (std::string& text : *texts) tokens.push_back({std::ssize(tokens), std::move(text)});
  }
  constexpr std::pair<std::string_view, std::string_view> kRolesOfKeys[] = {
      {"eos", "eos"}, {"eos", "eot"},     {"eos", "eom"},
      {"bos", "bos"}, {"pad", "padding"}, {"unk", "unknown"}};
  for (const auto& [role, word] : kRolesOfKeys) {
    std::vector<SpecialId>& ids = tokenizer.special[role];
    const std::string key = Cat("tokenizer.ggml.", word, "_token_id");
    if (const std::optional<std::int64_t> id = keys.Integer(key)) ids.push_back({*id, key});
  }
  constexpr std::string_view kTemplateKey = "tokenizer.chat_template";
  for (const auto& item : keys.json().items()) {
    const std::string& key = item.key();
    if (key != kTemplateKey && !key.starts_with(Cat(kTemplateKey, '.'))) continue;
    AddTemplate(key == kTemplateKey ? "default" : key.substr(kTemplateKey.size() + 1),
                {keys.Text(key).value_or(""), key}, tokenizer);
  }
  return tokenizer;
}

}  // namespace ckptest::detail
