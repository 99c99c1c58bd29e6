// Llama, and the models that the converter treats as it does: Mistral, Mixtral and Granite.
#include "models/layouts/architectures.h"
#include "models/layouts/families/decoder.h"
#include "models/layouts/steps.h"

namespace ckptest::detail {
namespace {

Layout Llama(const HeaderKeys& keys) {
  Layout layout = PlainDecoder(keys);
  Append(layout.in_layer, MovedQueriesAndKeys(UnpermuteQueries(), UnpermuteKeys()));
  Append(layout.in_layer, {
                              {"ffn_gate_inp", "block_sparse_moe.gate"},
                              {"ffn_gate_exps", "block_sparse_moe.experts.@.w1"},
                              {"ffn_down_exps", "block_sparse_moe.experts.@.w2"},
                              {"ffn_up_exps", "block_sparse_moe.experts.@.w3"},
                          });
  return layout;
}

Layout GraniteMoe(const HeaderKeys& keys) {
  Layout layout = Llama(keys);
  const Step join = {Step::kRows, [](Workpiece& work) { work.Join(1, 2); }};
  const Rules experts = {
      {"ffn_gate_inp", "block_sparse_moe.router.layer"},
      {{"ffn_gate_exps", "ffn_up_exps"}, "block_sparse_moe.input_linear", {JoinEachMatrix()}},
      {"ffn_down_exps", "block_sparse_moe.output_linear"},
      {{"ffn_gate_shexp", "ffn_up_shexp"}, "shared_mlp.input_linear", {join}},
      {"ffn_down_shexp", "shared_mlp.output_linear"},
  };
  Append(layout.in_layer, experts);
  return layout;
}

Layout Llama4(const HeaderKeys& keys) {
  Layout layout = PlainDecoder(keys);
  const Rules feed_forward = {
      {"ffn_gate", "feed_forward.gate_proj"},
      {"ffn_up", "feed_forward.up_proj"},
      {"ffn_down", "feed_forward.down_proj"},
      {"ffn_gate_inp", "feed_forward.router"},
      {{"ffn_gate_exps.weight", "ffn_up_exps.weight"},
       "feed_forward.experts.gate_up_proj",
       {JoinEachMatrix(), Transpose()}},
      {"ffn_down_exps.weight", "feed_forward.experts.down_proj", {Transpose()}},
      {"ffn_gate_shexp", "feed_forward.shared_expert.gate_proj"},
      {"ffn_up_shexp", "feed_forward.shared_expert.up_proj"},
      {"ffn_down_shexp", "feed_forward.shared_expert.down_proj"},
  };
  Append(layout.in_layer, feed_forward);
  return layout;
}

}  // namespace

std::vector<Architecture> LlamaFamily() {
  return {{"llama", Llama},   {"mistral3", Llama},        {"smollm3", Llama},
          {"granite", Llama}, {"granitemoe", GraniteMoe}, {"llama4", Llama4}};
}

}  // namespace ckptest::detail
