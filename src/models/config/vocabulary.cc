#include "models/config/vocabulary.h"

#include <algorithm>
#include <istream>
#include <nlohmann/json.hpp>
#include <streambuf>
#include <utility>

#include "formats/json_text.h"
#include "io/store.h"
#include "models/config/config_files.h"
#include "text/errors.h"
#include "text/numbers.h"
#include "text/text.h"
#include "text/word_list.h"

namespace ckptest::detail {
namespace {

class FileStreamBuffer final : public std::streambuf {
 public:
  explicit FileStreamBuffer(FilePtr file) : file_(std::move(file)), cursor_(file_->OpenCursor()) {}

 private:
  int_type underflow() override {
    buffer_.resize(std::min<std::int64_t>(file_->size() - offset_, 1 << 18));
    if (buffer_.empty()) return traits_type::eof();
    cursor_->Read(offset_, std::as_writable_bytes(std::span(buffer_)));
    offset_ += std::ssize(buffer_);
    setg(buffer_.data(), buffer_.data(), buffer_.data() + buffer_.size());
    return traits_type::to_int_type(buffer_[0]);
  }

  FilePtr file_;
  std::unique_ptr<ByteCursor> cursor_;
  std::int64_t offset_ = 0;
  std::string buffer_;
};

// Picks the tokens out of a JSON text as it goes by. They lie in
//
//   {"TEXT": ID}                                     vocab.json and added_tokens.json
//   {"model": {"vocab": {"TEXT": ID}}}               tokenizer.json
//   {"model": {"vocab": [["TEXT", SCORE]]}}          the same, for a Unigram model
//   {"added_tokens": [{"id": ID, "content": "TEXT"}]}
class TokenCollector final : public nlohmann::json::json_sax_t {
 public:
  explicit TokenCollector(bool is_flat) : is_flat_(is_flat) {}

  std::vector<Token> tokens;

  bool number_unsigned(std::uint64_t number) override {
    const auto id = static_cast<std::int64_t>(std::min<std::uint64_t>(number, INT64_MAX - 1));
    if (is_flat_ ? path_.size() == 1 : path_.size() == 3 && InVocab()) {
      tokens.push_back({id, path_.back().key});
    } else if (InAddedToken() && path_[2].key == "id") {
      added_.id = id;
    }
    return Next();
  }

  bool string(std::string& text) override {
    if (path_.size() == 4 && InVocab() && path_[3].index == 0) {
      tokens.push_back({path_[2].index, text});
    } else if (InAddedToken() && path_[2].key == "content") {
      added_.text = text;
    }
    return Next();
  }

  bool end_object() override {
    if (InAddedToken()) tokens.push_back(std::exchange(added_, {.text = "", .is_added = true}));
    return end_array();
  }

  bool key(std::string& key) override {
    path_.back().key = key;
    return true;
  }

  bool start_array(std::size_t) override {
    path_.emplace_back();
    return std::ssize(path_) <= OpenOptions().max_nesting;
  }

  bool end_array() override {
    path_.pop_back();
    return Next();
  }

  bool start_object(std::size_t size) override { return start_array(size); }
  bool null() override { return Next(); }
  bool boolean(bool) override { return Next(); }
  bool number_integer(std::int64_t) override { return Next(); }
  bool number_float(double, const std::string&) override { return Next(); }
  bool binary(binary_t&) override { return Next(); }
  bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception&) override {
    return false;
  }

 private:
  struct Step {
    std::string key;
    std::int64_t index = 0;
  };

  bool InVocab() const { return path_[0].key == "model" && path_[1].key == "vocab"; }
  bool InAddedToken() const { return path_.size() == 3 && path_[0].key == "added_tokens"; }

  bool Next() {
    if (!path_.empty()) ++path_.back().index;
    return true;
  }

  bool is_flat_;
  std::vector<Step> path_;
  Token added_ = {.text = "", .is_added = true};
};

std::vector<Token> TokensInJson(const std::filesystem::path& path) {
  const bool is_flat = path.filename() != "tokenizer.json";
  FileStreamBuffer buffer(File::Open(path));
  std::istream stream(&buffer);
  if (TokenCollector streamed(is_flat); nlohmann::json::sax_parse(stream, &streamed)) {
    return std::move(streamed.tokens);
  }
  // The full reader knows more spellings, and words the error if it is none of them.
  TokenCollector reread(is_flat);
  nlohmann::json::sax_parse(ReadJsonFile(path).dump(), &reread);
  return std::move(reread.tokens);
}

std::vector<Token> TokensInLines(const std::filesystem::path& path) {
  std::vector<Token> tokens;
  std::string text = ReadTextFile(path);
  if (text.ends_with('\n')) text.pop_back();
  for (const std::string_view line : WordsOf(text, '\n')) {
    tokens.push_back({std::ssize(tokens), std::string(line)});
  }
  return tokens;
}

void AddDecoderTokens(const Settings& decoder, std::vector<Token>& tokens) {
  for (const auto& item : decoder.json().items()) {
    const std::string& key = item.key();
    const std::int64_t id = ParseNumber<std::int64_t>(key).value_or(-1);
    const std::optional<Settings> token = decoder.Object(key);
    if (id < 0 || Cat(id) != key || !token) {
      ThrowArtifactError(decoder.path(),
                         Cat("added_tokens_decoder has no token with the id ", Quoted(key)));
    }
    tokens.push_back({id, token->Text("content").value_or(""), true});
  }
}

}  // namespace

const Token* Vocabulary::Find(std::int64_t id) const {
  const auto found = std::ranges::lower_bound(tokens, id, {}, &Token::id);
  return found != tokens.end() && found->id == id ? &*found : nullptr;
}

Vocabulary ReadVocabulary(const std::filesystem::path& folder,
                          const std::optional<Settings>& tokenizer_config) {
  Vocabulary vocabulary;
  std::vector<Token>& tokens = vocabulary.tokens;
  for (const std::string_view name : {"tokenizer.json", "vocab.json", "vocab.txt"}) {
    if (IsAbsent(folder / name)) continue;
    tokens = name.ends_with(".txt") ? TokensInLines(folder / name) : TokensInJson(folder / name);
    vocabulary.key = name;
    vocabulary.is_whole = !std::ranges::all_of(tokens, &Token::is_added);
    break;
  }
  if (!IsAbsent(folder / "added_tokens.json")) {
    for (Token& token : TokensInJson(folder / "added_tokens.json")) {
      tokens.push_back({token.id, std::move(token.text), true});
    }
  }
  if (const auto decoder =
          tokenizer_config ? tokenizer_config->Object("added_tokens_decoder") : std::nullopt) {
    AddDecoderTokens(*decoder, tokens);
  }
  if (vocabulary.key.empty() && !tokens.empty()) vocabulary.key = "the added tokens";

  // An added token takes the place of a plain one.
  std::ranges::stable_sort(tokens, {}, [](const Token& t) { return std::pair(t.id, !t.is_added); });
  const auto have_one_id = [](const Token& a, const Token& b) { return a.id == b.id; };
  tokens.erase(std::unique(tokens.begin(), tokens.end(), have_one_id), tokens.end());
  return vocabulary;
}

}  // namespace ckptest::detail
