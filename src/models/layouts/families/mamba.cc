// Mamba and Mamba-2.
#include "models/layouts/architectures.h"
#include "models/layouts/steps.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

Layout Mamba(const HeaderKeys& keys) {
  return {Cat("backbone.layers.", keys.layer(), '.'),
          Rules{
              {"attn_norm", "norm"},
              {"ssm_in", "mixer.in_proj"},
              {"ssm_conv1d.weight", "mixer.conv1d.weight", {UnsqueezeKernel()}},
              {"ssm_conv1d.bias", "mixer.conv1d.bias"},
              {"ssm_x", "mixer.x_proj"},
              {"ssm_dt", "mixer.dt_proj"},
              {"ssm_a", "mixer.A_log", {LogOfNegated()}},
              {"ssm_d", "mixer.D"},
              {"ssm_out", "mixer.out_proj"},
          },
          Rules{
              {"token_embd", "backbone.embeddings"},
              {"output_norm", "backbone.norm_f"},
              {"output", "lm_head"},
          }};
}

Layout Mamba2(const HeaderKeys& keys) {
  Layout layout = Mamba(keys);
  Append(layout.in_layer, {
                              {"ssm_dt.bias", "mixer.dt_bias"},
                              {"ssm_a", "mixer.A_log", {Flatten(), LogOfNegated()}},
                              {"ssm_d", "mixer.D", {Flatten()}},
                              {"ssm_norm", "mixer.norm", {Flatten()}},
                          });
  return layout;
}

}  // namespace

std::vector<Architecture> MambaFamily() { return {{"mamba", Mamba}, {"mamba2", Mamba2}}; }

}  // namespace ckptest::detail
