#include "checks/fidelity/agreement/roles.h"

#include <bit>

#include "text/word_list.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kInAttention =
    "- self_attn attn attention self_attention SelfAttention attention.self attention.attention "
    "attention.attn";
constexpr std::string_view kInCrossAttention = "encoder_attn EncDecAttention";
constexpr std::string_view kInFfn = "- mlp feed_forward ffn DenseReluDense";
constexpr std::string_view kInMixture = "- mlp feed_forward block_sparse_moe";
constexpr std::string_view kInExpert =
    "mlp.experts mlp.switch_mlp feed_forward.experts block_sparse_moe.experts "
    "block_sparse_moe.switch_mlp";
constexpr std::string_view kInSharedExpert =
    "mlp.shared_expert mlp.shared_experts feed_forward.shared_expert";

constexpr unsigned kQkv = kQueryPiece | kKeyPiece | kValuePiece;
constexpr unsigned kAttention = kQkv | kOutputPiece;
constexpr unsigned kFeedForward = kUpPiece | kDownPiece;
constexpr unsigned kMixture = kExpertUpPiece | kExpertDownPiece | kRouterPiece;
constexpr unsigned kShared = kSharedUpPiece | kSharedDownPiece;

// clang-format off
constexpr Role kRoles[] = {
    {kInAttention, "q_proj query q q_lin attn_q", Axis::kQueries, Axis::kWidth, kQueryPiece, kAttention},
    {kInAttention, "k_proj key k k_lin attn_k", Axis::kKeys, Axis::kWidth, kKeyPiece, kAttention},
    {kInAttention, "v_proj value v v_lin attn_v", Axis::kValues, Axis::kWidth, kValuePiece, kAttention},
    {kInAttention, "qkv_proj query_key_value c_attn attn_qkv", Axis::kQueriesKeysValues, Axis::kWidth, kQkv, kAttention},
    {kInAttention, "o_proj out_proj dense c_proj o out_lin attn_output attn_o", Axis::kWidth, Axis::kAttended, kOutputPiece, kAttention},
    {"attention.output", "dense", Axis::kWidth, Axis::kAttended, kOutputPiece, kAttention},
    {kInAttention, "q_norm k_norm attn_q_norm attn_k_norm", Axis::kHeadNorm},
    {kInAttention, "q_a_proj attn_q_a", Axis::kQueryRank, Axis::kWidth, 0, kAttention},
    {kInAttention, "q_b_proj attn_q_b", Axis::kQueries, Axis::kQueryRank, kQueryPiece, kAttention},
    {kInAttention, "q_a_layernorm attn_q_a_norm", Axis::kQueryRank},
    {kInAttention, "kv_a_proj_with_mqa attn_kv_a_mqa", Axis::kAny, Axis::kWidth, kKeyPiece, kAttention},
    {kInAttention, "kv_b_proj attn_kv_b", Axis::kAny, Axis::kKvRank, kValuePiece, kAttention},
    {kInAttention, "attn_v_b", Axis::kAny, Axis::kAny, kValuePiece, kAttention},
    {kInAttention, "kv_a_layernorm attn_kv_a_norm", Axis::kKvRank},
    {kInAttention, "attn_k_b sinks attn_sinks"},
    {kInCrossAttention, "q_proj k_proj v_proj out_proj q k v o"},
    {"-", "cross_attn_q cross_attn_k cross_attn_v cross_attn_o"},

    {kInFfn, "gate_proj wi_0 ffn_gate", Axis::kFfn, Axis::kWidth, 0, kFeedForward},
    {kInFfn, "up_proj c_fc fc1 lin1 dense_h_to_4h wi wi_1 ffn_up", Axis::kFfn, Axis::kWidth, kUpPiece, kFeedForward},
    {"intermediate", "dense", Axis::kFfn, Axis::kWidth, kUpPiece, kFeedForward},
    {kInFfn, "gate_up_proj", Axis::kTwiceFfn, Axis::kWidth, kUpPiece, kFeedForward},
    {kInFfn, "down_proj c_proj fc2 lin2 dense_4h_to_h wo ffn_down", Axis::kWidth, Axis::kFfn, kDownPiece, kFeedForward},
    {"output", "dense", Axis::kWidth, Axis::kFfn, kDownPiece, kFeedForward},

    {kInMixture, "gate router ffn_gate_inp", Axis::kExperts, Axis::kWidth, kRouterPiece, kMixture},
    {"block_sparse_moe.router", "layer", Axis::kExperts, Axis::kWidth, kRouterPiece, kMixture},
    {kInExpert, "gate_proj w1", Axis::kExpert, Axis::kWidth, 0, kMixture},
    {kInExpert, "up_proj w3", Axis::kExpert, Axis::kWidth, kExpertUpPiece, kMixture},
    {kInExpert, "gate_up_proj", Axis::kTwiceExpert, Axis::kWidth, kExpertUpPiece, kMixture},
    {kInExpert, "down_proj w2", Axis::kWidth, Axis::kExpert, kExpertDownPiece, kMixture},
    {kInMixture, "ffn_gate_exps", Axis::kExpert, Axis::kWidth, 0, kMixture},
    {kInMixture, "ffn_up_exps", Axis::kExpert, Axis::kWidth, kExpertUpPiece, kMixture},
    {kInMixture, "input_linear ffn_gate_up_exps", Axis::kTwiceExpert, Axis::kWidth, kExpertUpPiece, kMixture},
    {kInMixture, "output_linear ffn_down_exps", Axis::kWidth, Axis::kExpert, kExpertDownPiece, kMixture},
    {kInSharedExpert, "gate_proj", Axis::kAny, Axis::kWidth, 0, kShared},
    {kInSharedExpert, "up_proj gate_up_proj", Axis::kAny, Axis::kWidth, kSharedUpPiece, kShared},
    {kInSharedExpert, "down_proj", Axis::kWidth, Axis::kAny, kSharedDownPiece, kShared},
    {"-", "ffn_gate_shexp", Axis::kAny, Axis::kWidth, 0, kShared},
    {"-", "ffn_up_shexp", Axis::kAny, Axis::kWidth, kSharedUpPiece, kShared},
    {"-", "ffn_down_shexp", Axis::kWidth, Axis::kAny, kSharedDownPiece, kShared},
    {kInMixture, "shared_expert_gate ffn_gate_inp_shexp"},

    {"- attention.output output", "input_layernorm post_attention_layernorm pre_feedforward_layernorm "
     "post_feedforward_layernorm post_self_attn_layernorm post_mlp_layernorm ln_1 ln_2 ln_attn ln_mlp "
     "LayerNorm layer_norm layer_norm1 layer_norm2 self_attn_layer_norm final_layer_norm norm attn_norm "
     "attn_norm_2 ffn_norm post_attention_norm post_ffw_norm attn_output_norm layer_output_norm", Axis::kWidth},
    {"mixer", "in_proj", Axis::kAny, Axis::kWidth},
    {"mixer linear_attn", "out_proj", Axis::kWidth},
    {"mixer linear_attn", "A_log D conv1d dt_bias dt_proj x_proj norm"},
    {"-", "ssm_in", Axis::kAny, Axis::kWidth},
    {"-", "ssm_out", Axis::kWidth},
    {"-", "ssm_a ssm_d ssm_conv1d ssm_dt ssm_x ssm_norm"},
};
// clang-format on

}  // namespace

std::string_view PieceText(Piece piece) {
  constexpr std::string_view kTexts[] = {"query projection",
                                         "key projection",
                                         "value projection",
                                         "attention output",
                                         "up projection",
                                         "down projection",
                                         "up projections of experts",
                                         "down projections of experts",
                                         "router",
                                         "up projection of a shared expert",
                                         "down projection of a shared expert"};
  return kTexts[std::countr_zero<unsigned>(piece)];
}

const Role* FindRole(std::string_view owner, std::string_view word) {
  for (const Role& role : kRoles) {
    if (IsAnyOf(word, role.words) && IsAnyOf(owner.empty() ? "-" : owner, role.owners))
      return &role;
  }
  return nullptr;
}

}  // namespace ckptest::detail
