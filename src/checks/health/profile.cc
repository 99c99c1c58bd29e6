#include "checks/health/profile.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <vector>

#include "checks/health/stripe_peaks.h"
#include "dtypes/dtype_table.h"

namespace ckptest::detail {
namespace {

// Each expert costs a few bytes. A stack with more is some other kind of tensor.
constexpr std::int64_t kMaxStackedExperts = 65536;

bool IsNumberPart(std::string_view part) {
  return !part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos;
}

std::vector<std::string_view> DottedParts(std::string_view name) {
  std::vector<std::string_view> parts;
  for (std::size_t at = 0; at <= name.size();) {
    const std::size_t end = std::min(name.find_first_of("./", at), name.size());
    parts.push_back(name.substr(at, end - at));
    at = end + 1;
  }
  return parts;
}

// Text in lower case with a space round each word, so that " pos " is not found in "post_norm".
class NameWords {
 public:
  explicit NameWords(std::string_view text = {}) { Append(text); }

  void Append(std::string_view text) {
    for (const char letter : text) {
      const char lower = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
      words_ += lower >= 'a' && lower <= 'z' ? lower : ' ';
    }
    words_ += ' ';
  }

  bool HasAny(std::initializer_list<std::string_view> phrases) const {
    return std::any_of(phrases.begin(), phrases.end(), [&](std::string_view phrase) {
      return words_.find(phrase) != std::string::npos;
    });
  }

 private:
  std::string words_ = " ";
};

// The parts of "model.embed_tokens.weight" that say what it is.
struct NameEnding {
  std::string_view module;
  std::string_view parameter;
};

NameEnding EndingOfName(std::string_view name) {
  std::vector<std::string_view> parts = DottedParts(name);
  std::erase_if(parts, IsNumberPart);
  parts.insert(parts.begin(), 2, "");
  return {parts[parts.size() - 2], parts.back()};
}

bool IsTableName(std::string_view name, const NameEnding& ending) {
  NameWords words(ending.module);
  words.Append(ending.parameter);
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

TensorRole RoleOfName(std::string_view name, const NameWords& whole) {
  const NameEnding ending = EndingOfName(name);
  const NameWords parameter(ending.parameter);
  if (parameter.HasAny({" mask ", " masks ", " masked bias ", " causal ", " alibi ", " attn bias ",
                        " attention bias "})) {
    return TensorRole::kMask;
  }
  if (parameter.HasAny({" running ", " moving ", " cache", " cos ", " sin ", " freq", " rope ",
                        " rotary ", " coords ", " window ", " filter", " a log "})) {
    return TensorRole::kComputed;
  }
  if (parameter.HasAny({" bias", " flat param", " grad "}) ||
      whole.HasAny({" lora b ", " lora up ", " lora embedding a ", " token type ", " optimizer",
                    " optim ", " opt state ", " exp avg ", " square avg ", " momentum buffer "})) {
    return TensorRole::kMayBeZero;
  }
  return IsTableName(name, ending) ? TensorRole::kTable : TensorRole::kWeight;
}

// Three axes may also be a 1-D convolution, whose last axis is short.
bool IsStackOfExperts(const Shape& shape, std::int64_t values, const NameWords& name) {
  if (shape.size() < 3 || shape[0] > kMaxStackedExperts) return false;
  const std::int64_t each = values / shape[0];
  if (name.HasAny({" expert", " exps ", " moe "})) return each >= kStripeValues;
  return shape.size() == 3 && shape[1] > 1 && shape[2] >= 32 && each >= 512;
}

}  // namespace

bool IsNumberedName(std::string_view name) {
  return std::ranges::any_of(DottedParts(name), IsNumberPart);
}

TensorProfile ProfileOf(std::string_view name, const Tensor& tensor) {
  const NameWords words(name);
  Shape axes = tensor.shape();
  std::erase(axes, 1);

  TensorProfile profile;
  profile.role = RoleOfName(name, words);
  profile.is_copy = words.HasAny({" ema ", " teacher ", " target ", " shadow ", " master ", " swa ",
                                  " ref model ", " original module "});
  profile.is_matrix = axes.size() >= 2;
  profile.values = tensor.size();
  profile.row_values = profile.is_matrix ? profile.values / axes[0] : profile.values;

  const DTypeInfo& info = Info(tensor.dtype());
  if (profile.role == TensorRole::kWeight && profile.is_matrix &&
      IsStackOfExperts(tensor.shape(), profile.values, words) &&
      profile.values / tensor.shape()[0] % info.block_values == 0) {
    profile.experts = tensor.shape()[0];
    profile.row_values = axes.back() * info.values_per_element();
  }
  return profile;
}

}  // namespace ckptest::detail
