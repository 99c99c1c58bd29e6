// The decoders whose tensors the converter only renames or stacks.
#include "models/layouts/architectures.h"
#include "models/layouts/families/decoder.h"

namespace ckptest::detail {
namespace {

Layout Phi3(const HeaderKeys& keys) {
  Layout layout = PlainDecoder(keys);
  Append(layout.in_layer, {{"attn_qkv", "self_attn.qkv_proj"}, {"ffn_up", "mlp.gate_up_proj"}});
  return layout;
}

Layout StarCoder2(const HeaderKeys& keys) {
  Layout layout = PlainDecoder(keys);
  Append(layout.in_layer, {{"ffn_up", "mlp.c_fc"}, {"ffn_down", "mlp.c_proj"}});
  return layout;
}

Layout OlmoE(const HeaderKeys& keys) {
  Layout layout = PlainDecoder(keys);
  Append(layout.in_layer, Experts("shared_expert"));
  return layout;
}

}  // namespace

std::vector<Architecture> RenamedFamily() {
  return {{"command-r", PlainDecoder},
          {"cohere2", PlainDecoder},
          {"olmo2", PlainDecoder},
          {"olmoe", OlmoE},
          {"phi3", Phi3},
          {"starcoder2", StarCoder2}};
}

}  // namespace ckptest::detail
