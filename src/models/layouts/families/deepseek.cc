// DeepSeek V2 and V3, with latent attention.
#include "models/layouts/architectures.h"
#include "models/layouts/families/decoder.h"
#include "models/layouts/steps.h"

namespace ckptest::detail {
namespace {

Layout DeepSeek2(const HeaderKeys& keys) {
  const Step heads_as_rows = {Step::kRows, [](Workpiece& work) {
                                work.Reshape({-1, work.shape().back()});
                              }};
  const Rules latent_attention = {
      {"attn_q_a", "self_attn.q_a_proj"},
      {"attn_q_a_norm", "self_attn.q_a_layernorm"},
      {"attn_q_b", "self_attn.q_b_proj"},
      {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"},
      {"attn_kv_a_norm", "self_attn.kv_a_layernorm"},
      {"attn_kv_b", "self_attn.kv_b_proj"},  // Older files have it whole.
      {{"attn_k_b", "attn_v_b"},
       "self_attn.kv_b_proj",
       {Transpose(), JoinEachMatrix(), heads_as_rows}},
  };
  Layout layout = PlainDecoder(keys);
  Append(layout.in_layer, latent_attention);
  Append(layout.in_layer, Experts("shared_experts"));
  Append(layout.in_layer, PredictionLayer());
  return layout;
}

}  // namespace

std::vector<Architecture> DeepSeekFamily() { return {{"deepseek2", DeepSeek2}}; }

}  // namespace ckptest::detail
