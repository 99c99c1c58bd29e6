#include "models/layouts/families/decoder.h"

#include "models/layouts/steps.h"
#include "text/text.h"

namespace ckptest::detail {

Layout PlainDecoder(const HeaderKeys& keys) {
  return {
      Cat("model.layers.", keys.layer(), '.'),
      Rules{
          {"attn_norm", "input_layernorm"},
          {"attn_q", "self_attn.q_proj"},
          {"attn_k", "self_attn.k_proj"},
          {"attn_v", "self_attn.v_proj"},
          {"attn_qkv", {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}, {SplitQkv()}},
          {"attn_q_norm", "self_attn.q_norm"},
          {"attn_k_norm", "self_attn.k_norm"},
          {"attn_output", "self_attn.o_proj"},
          {"post_attention_norm", "post_attention_layernorm"},
          {"ffn_norm", "post_attention_layernorm"},
          {"ffn_gate", "mlp.gate_proj"},
          {"ffn_up", "mlp.up_proj"},
          {"ffn_down", "mlp.down_proj"},
          {"post_ffw_norm", "post_feedforward_layernorm"},
      },
      Rules{
          {"token_embd", "model.embed_tokens"},
          {"output_norm", "model.norm"},
          {"output", "lm_head"},
          {"rope_freqs", {}},
          {"rope_factors_long", {}},
          {"rope_factors_short", {}},
      }};
}

Rules Experts(std::string_view shared_expert) {
  return {
      {"ffn_gate_inp", "mlp.gate"},
      {"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"},
      {"ffn_gate_exps", "mlp.experts.@.gate_proj"},
      {"ffn_up_exps", "mlp.experts.@.up_proj"},
      {"ffn_gate_up_exps", {"mlp.experts.@.gate_proj", "mlp.experts.@.up_proj"}, {SplitInHalves()}},
      {"ffn_down_exps", "mlp.experts.@.down_proj"},
      {"ffn_gate_inp_shexp.weight", "mlp.shared_expert_gate.weight", {AsMatrix()}},
      {"ffn_gate_shexp", Cat("mlp.", shared_expert, ".gate_proj")},
      {"ffn_up_shexp", Cat("mlp.", shared_expert, ".up_proj")},
      {"ffn_down_shexp", Cat("mlp.", shared_expert, ".down_proj")},
  };
}

Rules MovedQueriesAndKeys(const Step& queries, const Step& keys) {
  return {
      {"attn_q", "self_attn.q_proj", {queries}},
      {"attn_k", "self_attn.k_proj", {keys}},
      {"attn_qkv",
       {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
       {SplitQkv(), queries, OnPart(1, keys)}},
  };
}

Rules PredictionLayer() {
  return {
      {"nextn.embed_tokens", "embed_tokens"},
      {"nextn.enorm", "enorm"},
      {"nextn.hnorm", "hnorm"},
      {"nextn.eh_proj", "eh_proj"},
      {"nextn.shared_head_norm", "shared_head.norm"},
      {"nextn.shared_head_head", "shared_head.head"},
  };
}

void SubtractOneFromNorms(Layout& layout) {
  for (Rules* rules : {&layout.in_layer, &layout.outside}) {
    for (Rule& rule : *rules) {
      if (rule.sources[0].ends_with("norm")) rule.steps.push_back(MinusOne());
    }
  }
}

}  // namespace ckptest::detail
