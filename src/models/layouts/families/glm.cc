// GLM-4 and its mixtures of experts.
#include "models/layouts/architectures.h"
#include "models/layouts/families/decoder.h"
#include "models/layouts/steps.h"

namespace ckptest::detail {
namespace {

// In the models that see images, the converter put the even rotary rows of each head before the
// odd.
Step InterleaveRotaryRows(std::int64_t (HeaderKeys::*count_heads)() const) {
  return {Step::kRows, [count_heads](Workpiece& work) {
            const std::int64_t heads = (work.keys().*count_heads)();
            const std::int64_t rotary = work.keys().Size("rope.dimension_count");
            work.Require(rotary % 2 == 0, "made of pairs of rotary rows");
            work.Split(heads, {rotary, RowsOfHead(work, heads) - rotary});
            SwapRuns(work, heads, 2, rotary / 2);
            work.Join(heads, 2);
          }};
}

Layout Glm4(const HeaderKeys& keys) {
  Layout layout = PlainDecoder(keys);
  Append(layout.in_layer, {
                              {"ffn_up", "mlp.gate_up_proj"},
                              {"post_attention_norm", "post_self_attn_layernorm"},
                              {"post_ffw_norm", "post_mlp_layernorm"},
                          });
  Append(layout.in_layer, PredictionLayer());
  if (keys.Has("rope.dimension_sections")) {
    Append(layout.in_layer, MovedQueriesAndKeys(InterleaveRotaryRows(&HeaderKeys::heads),
                                                InterleaveRotaryRows(&HeaderKeys::key_heads)));
  }
  return layout;
}

Layout Glm4Moe(const HeaderKeys& keys) {
  Layout layout = PlainDecoder(keys);
  Append(layout.in_layer, Experts("shared_experts"));
  Append(layout.in_layer, PredictionLayer());
  return layout;
}

}  // namespace

std::vector<Architecture> GlmFamily() { return {{"glm4", Glm4}, {"glm4moe", Glm4Moe}}; }

}  // namespace ckptest::detail
