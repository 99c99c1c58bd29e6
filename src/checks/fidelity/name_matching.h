// Pairs the names of a model with those of its source. Names pair if they differ only in a wrapper
// or in one of transformers' own spellings, and never by the likeness of their values.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ckptest::detail {

// One spelling for what transformers has stored in several: "LayerNorm.gamma", Mixtral's "w1".
std::string UsualSpelling(std::string name);

struct NameMatches {
  std::map<std::string, std::string> source_of;  // By the subject's name.
  std::string wrapper;  // What was forgiven to pair them, if anything: "the prefix \"bert.\"".
};

NameMatches MatchNames(const std::vector<std::string>& subject,
                       const std::vector<std::string>& source);

}  // namespace ckptest::detail
