#include "checks/health/profile.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "checks/health/name_parts.h"
#include "checks/health/stripe_peaks.h"
#include "checks/health/zero_starts.h"
#include "dtypes/dtype_table.h"
#include "models/experts.h"
#include "tensor/data.h"
#include "tensor/extras.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Each expert costs a few bytes. A stack with more is some other kind of tensor.
constexpr std::int64_t kMaxStackedExperts = 65536;

// A handful of values may be gates, which start at zero.
constexpr std::int64_t kShortestGain = 8;

struct ParsedName {
  explicit ParsedName(std::string_view name)
      : text(name), ending(EndingOfName(name)), whole(name), parameter(ending.parameter) {}

  std::string_view text;
  NameEnding ending;
  NameWords whole;
  NameWords parameter;
};

bool IsTableName(std::string_view name, const NameEnding& ending) {
  NameWords words(ending.module);
  words.Append(ending.parameter);
  if (IsNumberedName(name) && words.HasAny({" emb proj "})) return false;  // It takes an embedding.
  if (words.HasAny({"emb", " vocab", " token", " tok ", " wte ", " wpe ", " pos ", " position",
                    " pe ", " lm head", " table "})) {
    return true;
  }
  // Inside a numbered layer these are ordinary weights.
  constexpr std::string_view kHeads[] = {"shared",  "output",  "output_layer", "head",
                                         "encoder", "decoder", "proj_out",     "output_projection"};
  const std::string_view owner = ending.module.empty() ? ending.parameter : ending.module;
  return (!IsNumberedName(name) || name.find("shared_head") != std::string_view::npos) &&
         std::ranges::find(kHeads, owner) != std::end(kHeads);
}

// llama.cpp's importance matrices have these two for each weight.
bool IsImportanceName(const NameEnding& ending) {
  return ending.parameter == "in_sum2" ||
         (ending.parameter == "counts" && ending.module == "weight");
}

// For state that does not lie as PyTorch's optimizers lay it out.
bool IsStateName(const ParsedName& name) {
  return IsImportanceName(name.ending) ||
         name.whole.HasAny({" optimizer", " optim ", " opt state ", " exp avg ", " square avg ",
                            " momentum buffer "});
}

TensorRole RoleOfName(const Checkpoint& checkpoint, const ParsedName& name) {
  if (name.parameter.HasAny({" mask ", " masks ", " masked bias ", " causal ", " alibi ",
                             " attn bias ", " attention bias "}) &&
      !name.parameter.HasAny({" mask token", " mask emb"})) {
    return TensorRole::kMask;
  }
  if (name.parameter.HasAny({" running ", " moving ", " cache", " cos ", " sin ", " freq", " rope ",
                             " rotary ", " coords ", " window ", " filter", " a log "})) {
    return TensorRole::kComputed;
  }
  // GGUF calls even these "weight". A factor of 1e30 leaves a dimension unrotated.
  if (name.ending.module.starts_with("rope_f")) return TensorRole::kComputed;
  if (IsStateName(name)) return TensorRole::kState;
  if (name.parameter.HasAny({" bias", " flat param", " grad "}) ||
      name.whole.HasAny({" lora b ", " lora up ", " lora embedding a ", " token type "}) ||
      IsBlankAdapterFactor(checkpoint, name.text)) {
    return TensorRole::kMayBeZero;
  }
  return IsTableName(name.text, name.ending) ? TensorRole::kTable : TensorRole::kWeight;
}

bool IsWeightParameter(std::string_view parameter) {
  return parameter.ends_with("weight") || parameter.ends_with("kernel") ||
         parameter.starts_with("weight_ih") || parameter.starts_with("weight_hh");
}

// The vectors of LyCORIS's IA3 are called "weight", and stay zero in layers that are not trained.
bool IsGainName(const ParsedName& name) {
  return (name.parameter.HasAny({" weight ", " gamma ", " scale ", " g ", "norm "}) ||
          name.ending.module.starts_with("layer_scale")) &&
         !name.whole.HasAny({" lycoris ", " lora "});
}

// A parameter that is only called "var" may well be a variance's logarithm.
bool IsVarianceName(const ParsedName& name, TensorRole role) {
  const std::string_view parameter = name.ending.parameter;
  if (role == TensorRole::kExtra) return false;
  if (role == TensorRole::kState) {
    constexpr std::string_view kSquares[] = {
        "acc_delta", "col_var",        "exp_avg_sq", "exp_avg_sq_col", "exp_avg_sq_row",
        "in_sum2",   "max_exp_avg_sq", "row_var",    "square_avg",     "variance"};
    return std::ranges::find(kSquares, parameter) != std::end(kSquares);
  }
  if (!name.parameter.HasAny({" var ", " variance "}) || name.parameter.HasAny({" log "})) {
    return false;
  }
  return name.whole.HasAny(
      {" running ", " moving ", " batch stats ", "batchnorm ", " batch norm ", " bn "});
}

// Three axes may also be a 1-D convolution, whose last axis is short.
bool IsStackOfExperts(const Shape& shape, const TensorProfile& profile) {
  if (shape.size() < 3 || shape[0] > kMaxStackedExperts) return false;
  const std::int64_t each = profile.values / shape[0];
  if (profile.of_experts) return each >= kStripeValues;
  return shape.size() == 3 && shape[1] > 1 && shape[2] >= 32 && each >= 512;
}

}  // namespace

TensorProfile Profiler::ProfileOf(std::string_view name, const Tensor& tensor) const {
  const ParsedName parsed(name);
  Shape axes = tensor.shape();
  std::erase(axes, 1);

  TensorProfile profile;
  if (IsExtra(DataOf(tensor))) {
    profile.role = TensorRole::kExtra;
  } else {
    profile.role =
        states_.Contain(name, tensor) ? TensorRole::kState : RoleOfName(checkpoint_, parsed);
  }
  profile.is_copy = parsed.whole.HasAny({" ema ", " teacher ", " target ", " shadow ", " master ",
                                         " swa ", " ref model ", " original module "});
  profile.is_matrix = axes.size() >= 2;
  profile.values = tensor.size();
  profile.row_values = profile.is_matrix ? profile.values / axes[0] : profile.values;
  profile.is_parameter =
      IsWeightParameter(parsed.ending.parameter) || parsed.ending.parameter.ends_with("bias");
  profile.is_gain = profile.is_weight() && !profile.is_matrix && profile.values >= kShortestGain &&
                    IsGainName(parsed);
  profile.is_variance = IsVarianceName(parsed, profile.role);
  profile.of_experts = NamesExperts(name);

  const DTypeInfo& info = Info(tensor.dtype());
  if (profile.role == TensorRole::kWeight && profile.is_matrix &&
      IsStackOfExperts(tensor.shape(), profile) &&
      profile.values / tensor.shape()[0] % info.block_values == 0) {
    profile.experts = tensor.shape()[0];
    profile.row_values = axes.back() * info.values_per_element();
  }
  return profile;
}

bool Profiler::IsPlaceholder(std::string_view name, const Tensor& tensor) const {
  if (tensor.shape() != Shape{0} || IsExtra(DataOf(tensor)) || states_.Contain(name, tensor)) {
    return false;
  }
  // Some quantised layers keep an empty weight beside the real one.
  if (name.ends_with("weight")) {
    const std::string_view module = name.substr(0, name.rfind("weight"));
    if (checkpoint_.contains(Cat(module, "qweight")) ||
        checkpoint_.contains(Cat(module, "weight_packed"))) {
      return false;
    }
  }
  const ParsedName parsed(name);
  return IsWeightParameter(parsed.ending.parameter) || parsed.ending.parameter.ends_with("_proj") ||
         parsed.parameter.HasAny({" lora "}) || IsBlankAdapterFactor(checkpoint_, name);
}

}  // namespace ckptest::detail
