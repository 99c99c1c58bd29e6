// Gemma. Up to Gemma 3 its norms multiply by 1 + weight, and the converter adds that 1.
#include "models/layouts/architectures.h"
#include "models/layouts/families/decoder.h"

namespace ckptest::detail {
namespace {

Layout Gemma(const HeaderKeys& keys) {
  Layout layout = PlainDecoder(keys);
  SubtractOneFromNorms(layout);
  return layout;
}

Layout WithFourNorms(const HeaderKeys& keys) {
  Layout layout = PlainDecoder(keys);
  Append(layout.in_layer, {{"ffn_norm", "pre_feedforward_layernorm"}});
  return layout;
}

Layout Gemma2(const HeaderKeys& keys) {
  Layout layout = WithFourNorms(keys);
  SubtractOneFromNorms(layout);
  return layout;
}

Layout Gemma4(const HeaderKeys& keys) {
  Layout layout = WithFourNorms(keys);
  Append(layout.in_layer, {
                              {"layer_output_scale.weight", "layer_scalar"},
                              {"inp_gate", "per_layer_input_gate"},
                              {"proj", "per_layer_projection"},
                              {"post_norm", "post_per_layer_input_norm"},
                              {"ffn_gate_inp", "router.proj"},
                              {"ffn_gate_inp.scale", "router.scale"},
                              {"ffn_down_exps.scale", "router.per_expert_scale"},
                              {"ffn_gate_up_exps.weight", "experts.gate_up_proj"},
                              {"ffn_down_exps.weight", "experts.down_proj"},
                              {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
                              {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
                              {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
                          });
  Append(layout.outside, {
                             {"per_layer_token_embd", "model.embed_tokens_per_layer"},
                             {"per_layer_model_proj", "model.per_layer_model_projection"},
                             {"per_layer_proj_norm", "model.per_layer_projection_norm"},
                         });
  return layout;
}

}  // namespace

std::vector<Architecture> GemmaFamily() {
  return {{"gemma", Gemma}, {"gemma2", Gemma2}, {"gemma3", Gemma2}, {"gemma4", Gemma4}};
}

}  // namespace ckptest::detail
