// BERT, RoBERTa and DistilBERT, which share one architecture in GGUF.
#include "models/layouts/architectures.h"
#include "models/layouts/steps.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

Rules BertEnds(const std::string& classifier) {
  return {
      {"token_embd", "embeddings.word_embeddings"},
      {"position_embd", "embeddings.position_embeddings"},
      {"token_types", "embeddings.token_type_embeddings"},
      {"token_embd_norm", "embeddings.LayerNorm"},
      {"cls.output.weight", classifier + ".weight", {AsMatrix()}},
      {"cls.output.bias", classifier + ".bias"},
  };
}

Layout DistilBert(const HeaderKeys& keys) {
  Layout layout = {Cat("transformer.layer.", keys.layer(), '.'),
                   Rules{
                       {"attn_q", "attention.q_lin"},
                       {"attn_k", "attention.k_lin"},
                       {"attn_v", "attention.v_lin"},
                       {"attn_output", "attention.out_lin"},
                       {"attn_output_norm", "sa_layer_norm"},
                       {"ffn_up", "ffn.lin1"},
                       {"ffn_down", "ffn.lin2"},
                       {"layer_output_norm", "output_layer_norm"},
                   },
                   BertEnds("classifier")};
  Append(layout.outside, {{"cls", "pre_classifier"}});
  return layout;
}

Layout Bert(const HeaderKeys& keys) {
  if (!keys.FileHas("token_types.weight") && !keys.is_adapter()) return DistilBert(keys);
  Layout layout = {Cat("encoder.layer.", keys.layer(), '.'),
                   Rules{
                       {"attn_q", "attention.self.query"},
                       {"attn_k", "attention.self.key"},
                       {"attn_v", "attention.self.value"},
                       {"attn_qkv",
                        {"attention.self.query", "attention.self.key", "attention.self.value"},
                        {SplitQkv()}},
                       {"attn_output", "attention.output.dense"},
                       {"attn_output_norm", "attention.output.LayerNorm"},
                       {"ffn_up", "intermediate.dense"},
                       {"ffn_down", "output.dense"},
                       {"layer_output_norm", "output.LayerNorm"},
                   },
                   BertEnds(keys.FileHas("cls.weight") ? "classifier.out_proj" : "classifier")};
  Append(layout.outside, {{"cls", "classifier.dense"}});  // RoBERTa's head has two layers.
  return layout;
}

}  // namespace

std::vector<Architecture> BertFamily() { return {{"bert", Bert}}; }

}  // namespace ckptest::detail
