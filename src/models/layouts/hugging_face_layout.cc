#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "ckptest/layout.h"
#include "dtypes/type_text.h"
#include "formats/gguf/gguf.h"
#include "formats/onnx/onnx.h"
#include "models/layouts/architectures.h"
#include "models/layouts/onnx_names.h"
#include "tensor/data.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

constexpr std::int64_t kMaxExperts = 1 << 16;  // An empty tensor may claim any number.

std::string LayoutViewName(Voice voice) { return Say(voice, "InHuggingFaceLayout", "--hf-layout"); }

// "blk.7.attn_q.bias" is the module "blk.#.attn_q", the layer "7" and the parameter ".bias".
struct GgufName {
  std::string module;
  std::string layer;
  std::string parameter;
};

GgufName SplitGgufName(const std::string& name) {
  const std::size_t dot = std::min(name.rfind('.'), name.size());
  GgufName parts{name.substr(0, dot), "", name.substr(dot)};
  constexpr std::string_view kLayers = "blk.";
  if (parts.module.starts_with(kLayers)) {
    const std::size_t end = parts.module.find_first_not_of("0123456789", kLayers.size());
    parts.layer = parts.module.substr(kLayers.size(), end - kLayers.size());
    parts.module.replace(kLayers.size(), parts.layer.size(), "#");
  }
  return parts;
}

const ModuleRule* FindModuleRule(const Architecture& architecture, const GgufName& name) {
  if (name.parameter != ".weight" && name.parameter != ".bias") return nullptr;
  for (const auto rules : {architecture.rules, architecture.shared_rules}) {
    const auto rule = std::ranges::find(rules, name.module, &ModuleRule::gguf);
    if (rule != rules.end()) return &*rule;
  }
  return nullptr;
}

std::string HuggingFaceName(const ModuleRule& rule, const GgufName& name, std::int64_t expert = 0) {
  std::string text;
  for (const char letter : rule.hugging_face) {
    text += letter == '#' ? name.layer : letter == '@' ? Cat(expert) : Cat(letter);
  }
  return text + name.parameter;
}

// The converter interleaves the two halves of each head's rows.
Tensor UndoRopePermutation(const Tensor& tensor, std::int64_t heads, const std::string& where) {
  const Shape shape = tensor.shape();
  if (shape.empty() || shape.size() > 2 || shape[0] % heads != 0 || shape[0] / heads % 2 != 0) {
    throw ArtifactError(Cat(where, " is ", TypeText(tensor.dtype(), shape), ", which is not the ",
                            Count(heads, "head"), " of even size that the metadata gives"));
  }
  const Shape by_head = {heads, shape[0] / heads / 2, 2, shape.size() == 2 ? shape[1] : 1};
  return tensor.Reshaped(by_head).Permuted({0, 2, 1, 3}).Reshaped(shape);
}

Tensor UndoTranspose(const Tensor& tensor, const std::string& where) {
  if (tensor.shape().size() == 2) return tensor.Transposed();
  throw ArtifactError(
      Cat(where, " is ", TypeText(tensor.dtype(), tensor.shape()), ", not a matrix"));
}

// A view that is made now, or on demand if the entry is.
CheckpointEntry ViewOfEntry(std::string name, const CheckpointEntry& entry,
                            const std::function<Tensor(const Tensor&)>& view) {
  if (!entry.make) return {std::move(name), view(entry.tensor)};
  return {std::move(name), {}, [entry, view] { return view(entry.Resolve()); }};
}

class LayoutRestorer {
 public:
  explicit LayoutRestorer(const Artifact& artifact)
      : path_(artifact.path), metadata_(artifact.metadata()), architecture_(FindArchitecture()) {}

  std::vector<CheckpointEntry> Restore(const std::vector<CheckpointEntry>& entries) {
    bool any_known = false;
    for (const CheckpointEntry& entry : entries) {
      const GgufName name = SplitGgufName(entry.name);
      const ModuleRule* rule = FindModuleRule(architecture_, name);
      if (rule == nullptr) {
        restored_.push_back(entry);
      } else if (rule->conversion != Conversion::kComputed) {
        any_known = true;
        Undo(*rule, name, entry);
      }
    }
    if (!any_known) {
      ThrowUsageError([&](Voice voice) {
        return Cat(LayoutViewName(voice), ": no tensor of ", PathText(path_),
                   " has the GGUF name of a ", architecture_.name, " weight",
                   Say(voice, "; apply it once, before views that rename", ""));
      });
    }
    return std::move(restored_);
  }

 private:
  const Architecture& FindArchitecture() const {
    const auto value = metadata_.find("general.architecture");
    const bool named = value != metadata_.end() && value->is_string();
    std::vector<std::string> known;
    for (const Architecture& architecture : Architectures()) {
      if (named && value->get<std::string>() == architecture.name) return architecture;
      known.emplace_back(architecture.name);
    }
    const std::string cause = named
                                  ? "unsupported architecture " + Quoted(value->get<std::string>())
                                  : "the metadata has no general.architecture";
    ThrowArtifactError(path_, [&](Voice voice) {
      return Cat(cause, "; ", LayoutViewName(voice), " knows ", Join(known, ", "));
    });
  }

  // Without grouped queries, a file need not give the KV head count.
  std::int64_t HeadCount(Conversion conversion) const {
    std::string key = Cat(architecture_.name, ".attention.head_count");
    if (conversion == Conversion::kKeyRowsPermuted && metadata_.contains(key + "_kv")) key += "_kv";
    const auto value = metadata_.find(key);
    if (value == metadata_.end() || !value->is_number_integer() || value->get<std::int64_t>() < 1) {
      ThrowArtifactError(path_, Cat("the q/k permutation cannot be undone, since ", key,
                                    " is absent or not a positive integer"));
    }
    return value->get<std::int64_t>();
  }

  void Undo(const ModuleRule& rule, const GgufName& name, const CheckpointEntry& entry) {
    const std::string where = Cat(PathText(path_), ": tensor ", Quoted(entry.name));
    const auto add = [&](const std::function<Tensor(const Tensor&)>& view) {
      restored_.push_back(ViewOfEntry(HuggingFaceName(rule, name), entry, view));
    };
    if (rule.conversion == Conversion::kExpertsStacked) {
      Unstack(rule, name, entry, where);
    } else if (rule.conversion == Conversion::kQueryRowsPermuted ||
               rule.conversion == Conversion::kKeyRowsPermuted) {
      const std::int64_t heads = HeadCount(rule.conversion);
      add([heads, where](const Tensor& t) { return UndoRopePermutation(t, heads, where); });
    } else if (rule.conversion == Conversion::kTransposed && name.parameter == ".weight") {
      add([where](const Tensor& t) { return UndoTranspose(t, where); });
    } else {
      add(std::identity());
    }
  }

  void Unstack(const ModuleRule& rule, const GgufName& name, const CheckpointEntry& entry,
               const std::string& where) {
    const Tensor stack = entry.Resolve();
    const Shape shape = stack.shape();
    if (shape.size() != 3 || shape[0] == 0 || shape[0] > kMaxExperts) {
      throw ArtifactError(
          Cat(where, " is ", TypeText(stack.dtype(), shape), ", not a stack of experts"));
    }
    for (std::int64_t expert = 0; expert < shape[0]; ++expert) {
      const auto pick = [expert, matrix = Shape{shape[1], shape[2]}](const Tensor& t) {
        return t.Slice(0, expert, expert + 1).Reshaped(matrix);
      };
      restored_.push_back(ViewOfEntry(HuggingFaceName(rule, name, expert), entry, pick));
    }
  }

  Path path_;
  nlohmann::json metadata_;
  const Architecture& architecture_;
  std::vector<CheckpointEntry> restored_;
};

}  // namespace
}  // namespace detail

Checkpoint InHuggingFaceLayout(const Checkpoint& gguf) {
  using namespace detail;
  const CheckpointData& data = DataOf(gguf);
  if (!data.artifacts.empty() && data.artifacts[0]->format == kOnnxFormat) {
    return MakeCheckpoint({WithSourceNamesOfOnnx(data), data.artifacts});
  }
  if (data.artifacts.empty() || data.artifacts[0]->format != kGgufFormat) {
    throw UsageError("InHuggingFaceLayout needs a GGUF file, or a view of one, for its metadata");
  }
  std::vector<CheckpointEntry> entries = LayoutRestorer(*data.artifacts[0]).Restore(data.entries);
  std::ranges::sort(entries, {}, &CheckpointEntry::name);
  const auto twin = std::ranges::adjacent_find(entries, {}, &CheckpointEntry::name);
  if (twin != entries.end()) {
    ThrowUsageError([&](Voice voice) {
      return Cat(LayoutViewName(voice), " gives two tensors the name ", Quoted(twin->name));
    });
  }
  return MakeCheckpoint({std::move(entries), data.artifacts});
}

}  // namespace ckptest
