// What llama.cpp's converter does to an architecture, as rules that undo it:
//
//   {"attn_q", "self_attn.q_proj", {UnpermuteQueries()}}
//   {{"ffn_gate_exps", "ffn_up_exps"}, "block_sparse_moe.input_linear", {JoinEachMatrix()}}
//
// A rule takes tensors of the GGUF (its sources) through its steps, and gives tensors with Hugging
// Face's names (its targets). A name that lacks the final ".weight" or ".bias" stands for both.
#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "models/layouts/workpiece.h"

namespace ckptest::detail {

struct Step {
  // Of a LoRA's two factors, B has a weight's rows and A its columns.
  enum Moves { kRows, kColumns, kMore };

  Moves moves;
  std::function<void(Workpiece&)> undo;
};

// One name, or several in braces.
struct RuleNames : std::vector<std::string> {
  RuleNames(const char* name) : vector{name} {}
  RuleNames(const std::string& name) : vector{name} {}
  RuleNames(std::initializer_list<std::string> names) : vector(names) {}
};

struct Rule {
  RuleNames sources;
  // If they have '@', the sources are stacks. The rule then takes each expert in turn, and '@' is
  // its number. With no targets, the converter computed the source from the configuration.
  RuleNames targets;
  std::vector<Step> steps = {};
};

using Rules = std::vector<Rule>;

// The rules of one architecture, for one layer. Of two rules for a name, the later one counts.
struct Layout {
  std::string layer;  // What stands for "blk.7." in the targets: "model.layers.7.".
  Rules in_layer;     // Their names begin after those two.
  Rules outside;      // Their names are whole.
};

inline void Append(Rules& rules, const Rules& later) {
  rules.insert(rules.end(), later.begin(), later.end());
}

}  // namespace ckptest::detail
