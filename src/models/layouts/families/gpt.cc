// GPT-2, GPT-NeoX, Falcon and gpt-oss.
#include "models/layouts/architectures.h"
#include "models/layouts/families/decoder.h"
#include "models/layouts/steps.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// The names of the published files, which have no "transformer." prefix.
Layout Gpt2(const HeaderKeys& keys) {
  Layout layout = {Cat("h.", keys.layer(), '.'), Rules{{"attn_norm", "ln_1"}, {"ffn_norm", "ln_2"}},
                   Rules{{"token_embd", "wte"},
                         {"position_embd", "wpe"},
                         {"output_norm", "ln_f"},
                         {"output", "lm_head"}}};
  for (const auto& [stored, conv1d] :
       {std::pair("attn_qkv", "attn.c_attn"), std::pair("attn_output", "attn.c_proj"),
        std::pair("ffn_up", "mlp.c_fc"), std::pair("ffn_down", "mlp.c_proj")}) {
    Append(layout.in_layer, {{Cat(stored, ".weight"), Cat(conv1d, ".weight"), {Transpose()}},
                             {Cat(stored, ".bias"), Cat(conv1d, ".bias")}});
  }
  return layout;
}

// The source has the queries, the key and the value of each key head in turn.
std::vector<Step> QkvByKeyHead() {
  return {SplitQkv(),
          Step{Step::kRows, [](Workpiece& work) { work.Join(work.keys().key_heads(), 3); }}};
}

Layout GptNeoX(const HeaderKeys& keys) {
  return {Cat("gpt_neox.layers.", keys.layer(), '.'),
          Rules{
              {"attn_norm", "input_layernorm"},
              {"attn_qkv", "attention.query_key_value", QkvByKeyHead()},
              {"attn_output", "attention.dense"},
              {"ffn_norm", "post_attention_layernorm"},
              {"ffn_up", "mlp.dense_h_to_4h"},
              {"ffn_down", "mlp.dense_4h_to_h"},
          },
          Rules{
              {"token_embd", "gpt_neox.embed_in"},
              {"output_norm", "gpt_neox.final_layer_norm"},
              {"output", "embed_out"},
          }};
}

Layout Falcon(const HeaderKeys& keys) {
  return {Cat("transformer.h.", keys.layer(), '.'),
          Rules{
              {"attn_norm", keys.LayerHas("attn_norm_2.weight") ? "ln_mlp" : "input_layernorm"},
              {"attn_norm_2", "ln_attn"},
              {"attn_qkv", "self_attention.query_key_value", QkvByKeyHead()},
              {"attn_output", "self_attention.dense"},
              {"ffn_up", "mlp.dense_h_to_4h"},
              {"ffn_down", "mlp.dense_4h_to_h"},
          },
          Rules{
              {"token_embd", "transformer.word_embeddings"},
              {"output_norm", "transformer.ln_f"},
              {"output", "lm_head"},
          }};
}

Layout GptOss(const HeaderKeys& keys) {
  const Rules rules = {
      {"attn_sinks.weight", "self_attn.sinks"},
      {"ffn_gate_inp", "mlp.router"},
      {{"ffn_gate_exps.weight", "ffn_up_exps.weight"},
       "mlp.experts.gate_up_proj",
       {InterleaveEachMatrix(), Transpose()}},
      {{"ffn_gate_exps.bias", "ffn_up_exps.bias"},
       "mlp.experts.gate_up_proj_bias",
       {InterleaveEachMatrix()}},
      {"ffn_down_exps.weight", "mlp.experts.down_proj", {Transpose()}},
      {"ffn_down_exps.bias", "mlp.experts.down_proj_bias"},
  };
  Layout layout = PlainDecoder(keys);
  Append(layout.in_layer, rules);
  return layout;
}

}  // namespace

std::vector<Architecture> GptFamily() {
  return {{"gpt2", Gpt2}, {"gptneox", GptNeoX}, {"falcon", Falcon}, {"gpt-oss", GptOss}};
}

}  // namespace ckptest::detail
