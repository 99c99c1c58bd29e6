// T5 and Flan-T5. A layer's modules are numbered, and the decoder has one more than the encoder.
#include "models/layouts/architectures.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

Layout T5(const HeaderKeys& keys) {
  const bool in_decoder = keys.layer_prefix().starts_with("dec.");
  const std::string dense = in_decoder ? "2." : "1.";
  const bool is_gated = keys.LayerHas("ffn_gate.weight") || keys.LayerHas("ffn_gate.weight.lora_a");
  Layout layout = {Cat(in_decoder ? "decoder" : "encoder", ".block.", keys.layer(), ".layer."),
                   Rules{
                       {"attn_norm", "0.layer_norm"},
                       {"attn_rel_b", "0.SelfAttention.relative_attention_bias"},
                       {"cross_attn_norm", "1.layer_norm"},
                       {"cross_attn_rel_b", "1.EncDecAttention.relative_attention_bias"},
                       {"ffn_norm", dense + "layer_norm"},
                       {"ffn_gate", dense + "DenseReluDense.wi_0"},
                       {"ffn_up", dense + (is_gated ? "DenseReluDense.wi_1" : "DenseReluDense.wi")},
                       {"ffn_down", dense + "DenseReluDense.wo"},
                   },
                   Rules{
                       {"token_embd", "shared"},
                       {"enc.output_norm", "encoder.final_layer_norm"},
                       {"dec.output_norm", "decoder.final_layer_norm"},
                       {"output", "lm_head"},
                   }};
  for (const char part : {'q', 'k', 'v', 'o'}) {
    Append(layout.in_layer, {{Cat("attn_", part), Cat("0.SelfAttention.", part)},
                             {Cat("cross_attn_", part), Cat("1.EncDecAttention.", part)}});
  }
  return layout;
}

}  // namespace

std::vector<Architecture> T5Family() { return {{"t5", T5}, {"t5encoder", T5}}; }

}  // namespace ckptest::detail
