#include "checks/fidelity/settings_tokenizer.h"

#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kWordStart = "\xe2\x96\x81";  // SentencePiece's sign for a space.

bool IsPaddingToken(const Token& token) {
  return token.text.starts_with("[PAD") || token.text.starts_with("<dummy");
}

std::string WithPlainSpaces(std::string text) {
  for (std::size_t at = 0; (at = text.find(kWordStart, at)) != text.npos;) {
    text.replace(at, kWordStart.size(), " ");
  }
  return text;
}

// Whether the converter makes `converted` of a folder's token. Either may be null.
bool IsConvertedToken(const Token* converted, const TokenizerSide& gguf, const Token* token,
                      const TokenizerSide& folder) {
  if (converted == nullptr) return folder.vocab_size > 0 && token->id >= folder.vocab_size;
  const std::string& model = gguf.tokenizer.gguf_model;
  if (token == nullptr) {
    return IsPaddingToken(*converted) || converted->text.starts_with(Cat(kWordStart, "[PAD"));
  }
  const std::string& text = token->text;
  // WordPiece marks where a word goes on, and llama.cpp where one begins.
  if (model == "bert") {
    if (converted->text == (text.starts_with("##") ? text.substr(2) : Cat(kWordStart, text))) {
      return true;
    }
    return converted->text == text && (token->is_added || text.starts_with('['));
  }
  if (converted->text == text) return true;
  // For T5 it reads SentencePiece's own file, which lacks the added tokens.
  return token->is_added && (converted->text == WithPlainSpaces(text) ||
                             (model == "t5" && IsPaddingToken(*converted)));
}

bool AreSameToken(std::int64_t id, const TokenizerSide& subject, const TokenizerSide& source) {
  const Token* ours = subject.tokenizer.vocabulary.Find(id);
  const Token* theirs = source.tokenizer.vocabulary.Find(id);
  if ((ours == nullptr && !subject.tokenizer.vocabulary.is_whole) ||
      (theirs == nullptr && !source.tokenizer.vocabulary.is_whole)) {
    return true;
  }
  if (subject.is_gguf == source.is_gguf) return ours && theirs && ours->text == theirs->text;
  return subject.is_gguf ? IsConvertedToken(ours, subject, theirs, source)
                         : IsConvertedToken(theirs, source, ours, subject);
}

std::string TokenText(const Vocabulary& vocabulary, std::int64_t id) {
  const Token* token = vocabulary.Find(id);
  return Cat(token != nullptr ? Quoted(token->text) : "none", " (", vocabulary.key, ')');
}

void CompareTokens(const TokenizerSide& subject, const TokenizerSide& source,
                   SettingsLedger& ledger) {
  const Vocabulary& ours = subject.tokenizer.vocabulary;
  const Vocabulary& theirs = source.tokenizer.vocabulary;
  if (subject.is_gguf && !subject.tokenizer.is_there) {
    return ledger.Differs("tokens", {"tokenizer.ggml.tokens", theirs.key},
                          "none (tokenizer.ggml.tokens is absent)", "a tokenizer");
  }
  const bool are_whole = ours.is_whole && theirs.is_whole;
  if (!are_whole) ledger.NotCompared("tokens");
  if (ours.tokens.empty() || theirs.tokens.empty()) return;

  std::int64_t differing = 0;
  std::int64_t first = INT64_MAX;
  for (const Vocabulary* side : {&ours, &theirs}) {
    for (const Token& token : side->tokens) {
      const bool is_seen = side == &theirs && ours.Find(token.id) != nullptr;
      if (is_seen || AreSameToken(token.id, subject, source)) continue;
      ++differing;
      first = std::min(first, token.id);
    }
  }
  const char* name = are_whole ? "tokens" : "added_tokens";
  if (differing == 0) return ledger.Same(name);
  ledger.Differs(name, {ours.key, theirs.key},
                 Cat(differing == 1 ? "" : Cat(Count(differing), " differ, and first "), "id ",
                     first, " is ", TokenText(ours, first)),
                 TokenText(theirs, first));
}

// `2 "</s>" (eos_token in tokenizer_config.json) or 7 (eos_token_id in config.json)`
std::string SpecialIdsText(const std::vector<SpecialId>& ids, const Vocabulary& vocabulary) {
  constexpr std::size_t kMostIds = 6;
  std::set<std::int64_t> seen;
  std::vector<std::string> parts;
  for (const SpecialId& special : ids) {
    if (parts.size() == kMostIds || !seen.insert(special.id).second) continue;
    const Token* token = vocabulary.Find(special.id);
    parts.push_back(
        Cat(special.id, token != nullptr ? ' ' + Quoted(token->text) : "", " (", special.key, ')'));
  }
  return Join(parts, " and ");
}

void CompareSpecialIds(std::string_view role, const TokenizerSide& subject,
                       const TokenizerSide& source, SettingsLedger& ledger) {
  std::vector<SpecialId> ours = subject.tokenizer.special.at(role);
  const std::vector<SpecialId>& theirs = source.tokenizer.special.at(role);
  const std::string name = Cat(role, "_token");
  std::vector<std::string> keys;
  for (const SpecialId& special : ours) keys.push_back(special.key);
  for (const SpecialId& special : theirs) keys.push_back(special.key);
  const auto differs = [&](const std::string& text) {
    ledger.Differs(name, keys, text, SpecialIdsText(theirs, source.tokenizer.vocabulary));
  };
  if (ours.empty() && theirs.empty()) return;
  if (ours.empty() || theirs.empty()) {
    const bool is_lost = subject.is_gguf && source.tokenizer.is_there &&
                         std::ranges::any_of(theirs, &SpecialId::is_converted);
    return is_lost ? differs("none") : ledger.NotCompared(name);
  }
  // A GGUF has one id for each role, and further end tokens that the converter chooses itself.
  const bool are_folders = !subject.is_gguf && !source.is_gguf;
  if (!are_folders) ours.resize(1);
  const auto is_new = [&](const SpecialId& special) {
    return std::ranges::count(theirs, special.id, &SpecialId::id) == 0;
  };
  // An id that has left a key which both folders have no longer ends a text, say.
  const auto is_gone = [&](const SpecialId& special) {
    return are_folders && std::ranges::count(ours, special.id, &SpecialId::id) == 0 &&
           std::ranges::count(ours, special.key, &SpecialId::key) > 0;
  };
  if (std::ranges::none_of(ours, is_new) && std::ranges::none_of(theirs, is_gone)) {
    return ledger.Same(name);
  }
  differs(SpecialIdsText(ours, subject.tokenizer.vocabulary));
}

std::string TemplateExcerpt(const ChatTemplate& chat, std::size_t from) {
  const std::string_view rest = std::string_view(chat.text).substr(from);
  const std::string_view shown = FirstCharacters(rest, 32);
  return Cat(rest.empty() ? "its end" : Quoted(shown), shown.size() < rest.size() ? "..." : "",
             " (", NameText(chat.key), ')');
}

void CompareTemplates(const TokenizerDescription& subject, const TokenizerDescription& source,
                      SettingsLedger& ledger) {
  auto either = subject.templates;
  either.insert(source.templates.begin(), source.templates.end());
  for (const auto& [which, chat] : either) {
    const std::string name = which == "default" ? "chat_template" : "chat_template." + which;
    const auto theirs = source.templates.find(which);
    if (!subject.templates.contains(which)) {
      ledger.Differs(name, {chat.key, "tokenizer." + name}, "none", TemplateExcerpt(chat, 0));
    } else if (theirs == source.templates.end()) {
      ledger.Differs(name, {chat.key}, TemplateExcerpt(chat, 0), "none");
    } else if (chat.text == theirs->second.text) {
      ledger.Same(name);
    } else {
      const std::size_t at =
          std::ranges::mismatch(chat.text, theirs->second.text).in1 - chat.text.begin();
      ledger.Differs(name, {chat.key, theirs->second.key},
                     Cat("from byte ", at, " on, ", TemplateExcerpt(chat, at)),
                     TemplateExcerpt(theirs->second, at));
    }
  }
}

}  // namespace

void CompareTokenizers(const TokenizerSide& subject, const TokenizerSide& source,
                       SettingsLedger& ledger) {
  // A folder of weights is often published without one, but a GGUF cannot run so.
  const bool have_both =
      source.tokenizer.is_there && (subject.tokenizer.is_there || subject.is_gguf);
  if (have_both) {
    CompareTokens(subject, source, ledger);
  } else {
    ledger.NotCompared(
        Cat("tokenizer (", source.tokenizer.is_there ? "it" : ledger.other(), " has none)"));
  }
  if (!have_both && (subject.is_gguf || source.is_gguf)) return;
  for (const std::string_view role : kSpecialRoles) {
    CompareSpecialIds(role, subject, source, ledger);
  }
  if (have_both) CompareTemplates(subject.tokenizer, source.tokenizer, ledger);
}

}  // namespace ckptest::detail
