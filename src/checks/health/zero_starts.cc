#include "checks/health/zero_starts.h"

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string>

#include "checks/health/name_parts.h"

namespace ckptest::detail {
namespace {

// How PEFT and LyCORIS begin the names of such factors.
constexpr std::string_view kBlankFactors[] = {
    "adamss_", "boft_",   "bone_block",      "c3a_",           "fourierft_",     "glora_",
    "hada_w2", "lokr_",   "miss_block",      "oft_",           "paca_delta",     "psoft_",
    "shira_",  "waveft_", "delta_embedding", "randlora_gamma", "randlora_lambda"};

// Factors whose names would be ordinary, but for the tensor beside them.
struct FactorPair {
  std::string_view blank;
  std::string_view other;
};

constexpr FactorPair kFactorPairs[] = {
    {"_B", "_A"},                 // LoRA's many relatives.
    {"linear_out", "linear_in"},  // Megatron's LoRA.
    {"adapter_up", "adapter_down"},
    {"shadow_up", "shadow_down"},
    {"a2", "b1"},  // LyCORIS's GLoRA.
    {"b2", "a1"},
};

bool IsBlankFactorPart(const Checkpoint& checkpoint, std::string_view name, std::size_t begin,
                       std::size_t end) {
  const std::string_view part = name.substr(begin, end - begin);
  const auto begins_part = [&](std::string_view factor) { return part.starts_with(factor); };
  const auto has_other = [&](const FactorPair& pair) {
    if (!part.ends_with(pair.blank)) return false;
    const std::size_t size = pair.blank.size();
    return checkpoint.contains(std::string(name).replace(end - size, size, pair.other));
  };
  return (part == "diff" && begin > 0 && end == name.size()) ||  // LyCORIS's whole difference.
         std::ranges::any_of(kBlankFactors, begins_part) ||
         std::ranges::any_of(kFactorPairs, has_other);
}

bool NameHasAnyOf(std::string_view name, std::initializer_list<std::string_view> pieces) {
  return std::ranges::any_of(
      pieces, [&](std::string_view piece) { return name.find(piece) != std::string_view::npos; });
}

}  // namespace

bool IsBlankAdapterFactor(const Checkpoint& checkpoint, std::string_view name) {
  // The longest ending is like "oft_R.default.weight".
  constexpr int kPartsOfAFactor = 3;
  std::size_t end = name.size();
  for (int part = 0; part < kPartsOfAFactor && end > 0; ++part) {
    const std::size_t dot = name.rfind('.', end - 1);
    const std::size_t begin = dot == std::string_view::npos ? 0 : dot + 1;
    if (IsBlankFactorPart(checkpoint, name, begin, end)) return true;
    end = begin == 0 ? 0 : dot;
  }
  return false;
}

ZeroStart ZeroStartOfProjection(std::string_view name) {
  const NameWords words(name);
  // In "controlnet.down_blocks", which is ordinary, the words are the same.
  const bool controls =
      NameHasAnyOf(name, {"controlnet_down_blocks", "controlnet_mid_block", "controlnet_blocks",
                          "controlnet_single_blocks", "controlnet_x_embedder"}) ||
      words.HasAny({" zero conv", " zero linear", " zero proj", " zeroconv", " middle block out ",
                    " cond embedding conv out ", " ctrl to base ", " base to ctrl ",
                    " control to base ", " before proj ", " after proj "});
  const bool modulates =
      words.HasAny({"adaln", " ada ln ", " modulation ", " img mod ", " txt mod "}) ||
      NameHasAnyOf(name, {"norm.linear.", "norm1.linear.", "norm1_context.linear."});
  // The ends of a diffusion U-Net's branches, and what is added to attention.
  const bool adds = words.HasAny({" out layers ", " temp convs ", " temporal transformer proj out ",
                                  " sampling offsets ", " attention weights ", " rel pos "}) ||
                    (words.HasAny({" adapter"}) && words.HasAny({" up "}));
  if (controls || modulates || adds) return ZeroStart::kByDesign;

  const bool is_last =
      words.HasAny({" final layer ", " final linear ", " proj out ", " conv out ", " norm out ",
                    " input hint block ", " pos embed input ", " bbox embed "}) ||
      EndingOfName(name).module == "out";
  return is_last ? ZeroStart::kWithOthers : ZeroStart::kNever;
}

}  // namespace ckptest::detail
