// What a name says about a mixture of experts.
#pragma once

#include <string_view>

namespace ckptest::detail {

// Whether it has "expert", "exps", MLX's "switch_mlp" or the word "moe", in any letter case:
// "mlp.experts.down_proj", "blk.0.ffn_up_exps.weight", "block_sparse_moe.w1", "MoEBlock.wi".
bool NamesExperts(std::string_view name);

}  // namespace ckptest::detail
