#include "checks/fidelity/name_matching.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "models/token_tables.h"
#include "text/name_fixes.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using NamesBySpelling = std::map<std::string, std::string>;

// A name whose usual spelling is taken is left out, and so stays unpaired.
NamesBySpelling BySpelling(const std::vector<std::string>& names) {
  NamesBySpelling spelt;
  for (const std::string& name : names) spelt.emplace(UsualSpelling(name), name);
  return spelt;
}

std::vector<std::string> SpellingsIn(const NamesBySpelling& names) {
  std::vector<std::string> spellings;
  for (const auto& [spelling, name] : names) spellings.push_back(spelling);
  return spellings;
}

bool IsWrapper(const Surplus& surplus) {
  return surplus.part.empty() ||
         EndsInOneOf(surplus.part, {"language_model", "text_model", "module", "_orig_mod",
                                    "_checkpoint_wrapped_module", "_fsdp_wrapped_module"});
}

// Moves the names that agree without their surpluses from the two maps to `matches`.
void PairWithout(const Surplus& our_surplus, const Surplus& their_surplus, NamesBySpelling& ours,
                 NamesBySpelling& theirs, NameMatches& matches) {
  std::map<std::string, NamesBySpelling::iterator> bare;
  for (auto name = theirs.begin(); name != theirs.end(); ++name) {
    if (name->first.starts_with(their_surplus.prefix)) {
      bare.emplace(their_surplus.RemovedFrom(name->first), name);
    }
  }
  std::erase_if(ours, [&](const auto& name) {
    if (!name.first.starts_with(our_surplus.prefix)) return false;
    const auto partner = bare.extract(our_surplus.RemovedFrom(name.first));
    if (!partner) return false;
    matches.source_of.emplace(name.second, partner.mapped()->second);
    theirs.erase(partner.mapped());
    return true;
  });
}

// A head may lie outside the wrapper on one side, and inside it on the other.
void PairHeads(const NamesBySpelling& ours, const NamesBySpelling& theirs, NameMatches& matches) {
  const auto is_head = [](const auto& name) { return EndsInOneOf(name.first, {"lm_head.weight"}); };
  const auto our_head = std::ranges::find_if(ours, is_head);
  const auto their_head = std::ranges::find_if(theirs, is_head);
  if (our_head == ours.end() || their_head == theirs.end()) return;
  matches.source_of.emplace(our_head->second, their_head->second);
}

std::string WrapperText(const NameFix& fix) {
  std::vector<std::string> words;
  for (const Surplus* side : {&fix.actual, &fix.reference}) {
    for (const std::string* word : {&side->prefix, &side->part}) {
      if (!word->empty()) words.push_back(Quoted(*word));
    }
  }
  return Cat("a wrapper's ", Join(words, " and "), " in the names");
}

}  // namespace

std::string UsualSpelling(std::string name) {
  const auto replace = [&](std::string_view from, std::string_view to) {
    if (const std::size_t at = name.rfind(from); at != name.npos) name.replace(at, from.size(), to);
  };
  replace("LayerNorm.gamma", "LayerNorm.weight");
  replace("LayerNorm.beta", "LayerNorm.bias");
  replace("backbone.embedding.", "backbone.embeddings.");
  if (name.find(".block_sparse_moe.") == name.npos) return name;
  replace(".w1.", ".gate_proj.");
  replace(".w2.", ".down_proj.");
  replace(".w3.", ".up_proj.");
  replace(".input_linear.weight", ".experts.gate_up_proj");
  replace(".output_linear.weight", ".experts.down_proj");
  replace(".router.layer.", ".router.");
  replace(".block_sparse_moe.", ".mlp.");
  return name;
}

NameMatches MatchNames(const std::vector<std::string>& subject,
                       const std::vector<std::string>& source) {
  NamesBySpelling ours = BySpelling(subject);
  NamesBySpelling theirs = BySpelling(source);
  const std::vector<std::string> shared = PairNames(SpellingsIn(ours), SpellingsIn(theirs)).shared;
  NameMatches matches;
  PairWithout({}, {}, ours, theirs, matches);
  // A wrapper is around most of a model. A few names that differ are a converter's mistake.
  const std::optional<NameFix> fix = FindNameFix(SpellingsIn(ours), SpellingsIn(theirs), shared);
  if (fix && fix->missing.size() > shared.size() && IsWrapper(fix->actual) &&
      IsWrapper(fix->reference)) {
    PairWithout(fix->actual, fix->reference, ours, theirs, matches);
    PairHeads(ours, theirs, matches);
    matches.wrapper = WrapperText(*fix);
  }
  return matches;
}

}  // namespace ckptest::detail
