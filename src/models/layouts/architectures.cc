#include "models/layouts/architectures.h"

namespace ckptest::detail {
namespace {

constexpr ModuleRule kDecoderModules[] = {
    {"token_embd", "model.embed_tokens"},
    {"blk.#.attn_norm", "model.layers.#.input_layernorm"},
    {"blk.#.attn_q", "model.layers.#.self_attn.q_proj"},
    {"blk.#.attn_k", "model.layers.#.self_attn.k_proj"},
    {"blk.#.attn_v", "model.layers.#.self_attn.v_proj"},
    {"blk.#.attn_output", "model.layers.#.self_attn.o_proj"},
    {"blk.#.ffn_norm", "model.layers.#.post_attention_layernorm"},
    {"blk.#.ffn_gate", "model.layers.#.mlp.gate_proj"},
    {"blk.#.ffn_up", "model.layers.#.mlp.up_proj"},
    {"blk.#.ffn_down", "model.layers.#.mlp.down_proj"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},
    {"rope_freqs", "", Conversion::kComputed},
    {"rope_factors_long", "", Conversion::kComputed},
    {"rope_factors_short", "", Conversion::kComputed},
};

// Mistral and Mixtral are converted to this architecture too.
// clang-format off
constexpr ModuleRule kLlamaModules[] = {
    {"blk.#.attn_q", "model.layers.#.self_attn.q_proj", Conversion::kQueryRowsPermuted},
    {"blk.#.attn_k", "model.layers.#.self_attn.k_proj", Conversion::kKeyRowsPermuted},
    {"blk.#.ffn_gate_inp", "model.layers.#.block_sparse_moe.gate"},
    {"blk.#.ffn_gate_exps", "model.layers.#.block_sparse_moe.experts.@.w1", Conversion::kExpertsStacked},
    {"blk.#.ffn_down_exps", "model.layers.#.block_sparse_moe.experts.@.w2", Conversion::kExpertsStacked},
    {"blk.#.ffn_up_exps", "model.layers.#.block_sparse_moe.experts.@.w3", Conversion::kExpertsStacked},
};
// clang-format on

constexpr ModuleRule kQwen3Modules[] = {
    {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_norm"},
    {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_norm"},
};

// The names of the published GPT-2 files, which have no "transformer." prefix.
constexpr ModuleRule kGpt2Modules[] = {
    {"token_embd", "wte"},
    {"position_embd", "wpe"},
    {"blk.#.attn_norm", "h.#.ln_1"},
    {"blk.#.attn_qkv", "h.#.attn.c_attn", Conversion::kTransposed},
    {"blk.#.attn_output", "h.#.attn.c_proj", Conversion::kTransposed},
    {"blk.#.ffn_norm", "h.#.ln_2"},
    {"blk.#.ffn_up", "h.#.mlp.c_fc", Conversion::kTransposed},
    {"blk.#.ffn_down", "h.#.mlp.c_proj", Conversion::kTransposed},
    {"output_norm", "ln_f"},
    {"output", "lm_head"},
};

constexpr Architecture kArchitectures[] = {
    {"llama", kLlamaModules, kDecoderModules},
    {"qwen2", kDecoderModules},
    {"qwen3", kQwen3Modules, kDecoderModules},
    {"gpt2", kGpt2Modules},
};

}  // namespace

std::span<const Architecture> Architectures() { return kArchitectures; }

}  // namespace ckptest::detail
