// Merged: finds the place of each of the adapter's tensors, and makes sure that it fits there.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ckptest/layout.h"
#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "io/read_watch.h"
#include "io/store.h"
#include "models/adapters/adapted_base.h"
#include "models/adapters/lora_settings.h"
#include "models/adapters/lora_weight.h"
#include "models/adapters/mergeable.h"
#include "models/adapters/unmerged.h"
#include "models/config/config_files.h"
#include "models/token_tables.h"
#include "tensor/data.h"
#include "text/errors.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

// Narrower floats come with scales.
bool IsWideFloat(const Tensor& tensor) {
  const DTypeInfo& info = Info(tensor.dtype());
  return info.kind == DTypeKind::kFloat && info.block_bytes >= 2 * info.block_values;
}

// One of the adapter's tensors.
struct AdapterTensor {
  Path path;
  std::string name;
  Tensor values;

  [[noreturn]] void Refuse(const Wording& reason) const {
    ThrowArtifactError(path, [&](Voice voice) {
      return Cat("cannot merge ", NameText(name), " ", TypeText(values.dtype(), values.shape()),
                 ": ", reason(voice));
    });
  }

  [[noreturn]] void Refuse(std::string_view reason) const {
    Refuse([&](Voice) { return std::string(reason); });
  }

  [[noreturn]] void RefuseQuantised(const std::string& place, DType dtype) const {
    Refuse([&](Voice voice) {
      return Cat("the base's ", NameText(place), " is quantised, as ", Name(dtype), "; merge into ",
                 Say(voice,
                     Info(dtype).kind == DTypeKind::kQuantised ? "base.Cast(DType::kF32)"
                                                               : "Dequantized(base)",
                     "a base of plain floats"));
    });
  }

  void RequireShape(const Shape& wanted, const std::string& place, const Tensor& old) const {
    if (!IsWideFloat(old)) RefuseQuantised(place, old.dtype());
    if (!IsWideFloat(values)) Refuse("it must hold floats of 16 bits or more");
    if (values.shape() == wanted && values.size() > 0) return;
    Refuse(Cat("the base's ", NameText(place), " is ", ShapeText(old.shape()), ", so it must be ",
               ShapeText(wanted)));
  }
};

using LoraParts = std::map<LoraPart, AdapterTensor>;

// Gives the new value of a tensor of the base. The base's shapes are checked here, since a tensor
// may be resized by an earlier change, or made on demand.
using MergeStep = std::function<Tensor(const std::string& place, const Tensor& old)>;

MergeStep Replacing(const AdapterTensor& whole) {
  return [=](const std::string& place, const Tensor& old) {
    Shape wanted = old.shape();
    const Shape shape = whole.values.shape();
    if (!IsWideFloat(old) && whole.values.dtype() == old.dtype() && shape == wanted) {
      return whole.values;
    }
    // Tokens may have been added for the training.
    if ((IsTokenEmbedding(place) || IsOutputHead(place)) && !wanted.empty() && !shape.empty()) {
      wanted[0] = shape[0];
    }
    whole.RequireShape(wanted, place, old);
    return whole.values.Cast(old.dtype());
  };
}

MergeStep AddingLora(const AdapterTensor& a, const AdapterTensor& b,
                     const std::optional<AdapterTensor>& magnitude, double scale,
                     LoraLayout layout) {
  return [=](const std::string& place, const Tensor& old) {
    Shape of_a = old.shape();
    const bool is_transposed = layout != LoraLayout::kOutputsFirst;
    if (of_a.size() < 2 || (is_transposed && of_a.size() > 2)) {
      a.Refuse(Cat("the base's ", NameText(place), " is not a matrix"));
    }
    if (is_transposed) std::swap(of_a[0], of_a[1]);
    Shape of_b(of_a.size(), 1);
    of_b[0] = of_a[0];
    of_b[1] = of_a[0] = a.values.shape()[0];
    a.RequireShape(of_a, place, old);
    b.RequireShape(of_b, place, old);
    LoraFactors factors = {a.values, b.values, scale};
    if (magnitude) {
      Shape of_magnitude(of_a.size() > 2 ? of_a.size() : 1, 1);
      of_magnitude[of_a.size() > 2 ? 1 : 0] = of_b[0];
      magnitude->RequireShape(of_magnitude, place, old);
      factors.magnitude = magnitude->values;
    }
    return WithLora(old, factors, layout);
  };
}

MergeStep AddingBias(const AdapterTensor& bias, double scale) {
  return [=](const std::string& place, const Tensor& old) {
    bias.RequireShape(old.shape(), place, old);
    return WithAddend(old, scale, bias.values);
  };
}

MergeStep ReplacingRows(const AdapterTensor& rows, const std::vector<std::int64_t>& indices) {
  return [=](const std::string& place, const Tensor& old) {
    const Shape shape = old.shape();
    const std::set<std::int64_t> distinct(indices.begin(), indices.end());
    if (shape.size() != 2 || indices.empty() || distinct.size() < indices.size() ||
        *distinct.begin() < 0 || *distinct.rbegin() >= shape[0]) {
      rows.Refuse(Cat("\"trainable_token_indices\" must name distinct rows of the base's ",
                      NameText(place), ", which is ", ShapeText(shape)));
    }
    rows.RequireShape({std::ssize(indices), shape[1]}, place, old);
    return WithRows(old, indices, rows.values);
  };
}

class MergePlan {
 public:
  MergePlan(const Checkpoint& base, const Checkpoint& adapter, const LoraSettings& lora)
      : adapter_(adapter), lora_(lora), base_(base, adapter, lora) {}

  Checkpoint Run() && {
    // The order is PEFT's, which matters for tied tensors: what is loaded, and then what is merged.
    std::map<std::pair<bool, std::string>, LoraParts> modules;
    for (const std::string& name : adapter_.names()) {
      const AdapterTensor tensor = {DataOf(adapter_).artifacts[0]->path, name, adapter_.at(name)};
      RequireReadable(tensor.values);
      const auto [owner, part] = ParseAdapterName(name);
      if (part == LoraPart::kUnknown) tensor.Refuse("PEFT saves no LoRA tensor of such a name");
      if (part == LoraPart::kWhole) {
        if (!IsSpareCopy(name)) Plan(tensor, owner, Replacing(tensor));
      } else if (!modules[{IsOutputHead(owner + ".weight"), owner}].emplace(part, tensor).second) {
        tensor.Refuse("the adapter has it twice, under two names");
      }
    }
    RequireSavedModules();
    for (auto& [key, parts] : modules) PlanModule(key.second, parts);

    const auto steps = std::make_shared<const Steps>(std::move(steps_));
    CheckpointData merged =
        DataOf(ViewEach(base_.tensors(), [steps](const std::string& name, const Tensor& base) {
          const auto [first, last] = steps->equal_range(name);
          Tensor tensor = base;
          for (auto step = first; step != last; ++step) tensor = step->second(name, tensor);
          return first == last ? base : RememberingBase(tensor, base);
        }));
    for (const auto& artifact : DataOf(adapter_).artifacts) merged.AddArtifact(artifact);
    return MakeCheckpoint(std::move(merged));
  }

 private:
  using Steps = std::multimap<std::string, MergeStep>;

  // Saving the embedding layers also saves the insides of a wrapper, which the merge drops.
  bool IsSpareCopy(const std::string& name) const {
    for (const std::string_view part : {".original_module.", ".modules_to_save."}) {
      const std::size_t at = name.find(part);
      if (at != name.npos)
        return adapter_.contains(std::string(name).replace(at, part.size(), "."));
    }
    return false;
  }

  std::vector<std::string> NeedPlaces(const AdapterTensor& tensor, const std::string& name) const {
    std::vector<std::string> places = base_.PlacesOf(name);
    if (!places.empty()) return places;
    for (const char* leaf : {"qweight", "weight_packed"}) {
      for (const auto& packed : base_.PlacesOf(name.substr(0, name.rfind('.') + 1) + leaf)) {
        tensor.RefuseQuantised(packed, base_.tensors().at(packed).dtype());
      }
    }
    tensor.Refuse(Cat("it has no place in the base, which lacks ", Quoted(name),
                      SuggestNames(name, base_.tensors().names())));
  }

  void Plan(const AdapterTensor& tensor, const std::string& name, const MergeStep& step) {
    for (const std::string& place : NeedPlaces(tensor, name)) steps_.emplace(place, step);
  }

  void RequireSavedModules() const {
    for (const std::string& name : base_.tensors().names()) {
      if (steps_.contains(name) || !name.ends_with(".weight") ||
          !lora_.SavesWhole(ModuleOfTensor(name))) {
        continue;
      }
      ThrowArtifactError(
          DataOf(adapter_).artifacts[0]->path,
          Cat("it lacks ", Quoted(name), ", which is among its \"modules_to_save\""));
    }
  }

  void PlanModule(const std::string& module, LoraParts& parts) {
    if (const auto rows = parts.extract(LoraPart::kTokenRows)) {
      Plan(rows.mapped(), module + ".weight", ReplacingRows(rows.mapped(), TokenIndicesOf(module)));
      if (parts.empty()) return;
    }
    const AdapterTensor first = parts.begin()->second;
    const std::string weight =
        IsAttention(module) ? module + ".in_proj_weight" : module + ".weight";
    NeedPlaces(first, weight);
    if (IsSet("ensure_weight_tying") && IsOutputHead(weight) && !IsTargeted(module)) {
      first.Refuse(
          "with \"ensure_weight_tying\" it repeats the embedding's LoRA, which PEFT would add to "
          "the tied weight twice");
    }
    if (!IsTargeted(module)) {
      first.Refuse("adapter_config.json does not target its module, so PEFT would ignore it");
    }
    const auto take = [&](LoraPart part, bool is_needed) -> std::optional<AdapterTensor> {
      if (!is_needed) return std::nullopt;
      if (const auto found = parts.extract(part)) return found.mapped();
      first.Refuse(Cat("it needs ", Quoted(Cat(module, EndingOf(part))), ", which is missing"));
    };
    const bool is_embedding =
        parts.contains(LoraPart::kEmbeddingA) || parts.contains(LoraPart::kEmbeddingB);
    const AdapterTensor a = *take(is_embedding ? LoraPart::kEmbeddingA : LoraPart::kA, true);
    const AdapterTensor b = *take(is_embedding ? LoraPart::kEmbeddingB : LoraPart::kB, true);
    const auto magnitude = take(LoraPart::kMagnitude, IsSet("use_dora"));
    const auto bias = take(LoraPart::kBiasOfB, IsSet("lora_bias") && !is_embedding);
    for (const auto& [part, surplus] : parts) {
      surplus.Refuse(part == LoraPart::kMagnitude ? "\"use_dora\" is not set in adapter_config.json"
                     : part == LoraPart::kBiasOfB
                         ? "\"lora_bias\" is not set in adapter_config.json"
                         : "its module has an embedding's LoRA too");
    }
    const std::int64_t rank = lora_.RankOf(module);
    if (a.values.shape().empty() || a.values.shape()[0] != rank) {
      a.Refuse(Cat("adapter_config.json gives its module the rank ", rank));
    }

    const double scale = lora_.ScaleOf(module);
    const LoraLayout layout = is_embedding             ? LoraLayout::kEmbedding
                              : base_.IsConv1D(module) ? LoraLayout::kInputsFirst
                                                       : LoraLayout::kOutputsFirst;
    Plan(a, weight, AddingLora(a, b, magnitude, scale, layout));
    if (bias) Plan(*bias, module + ".bias", AddingBias(*bias, scale));
  }

  bool IsSet(std::string_view setting) const { return lora_.settings().Flag(setting) == true; }

  // torch.nn.MultiheadAttention, whose LoRA brings one for its out_proj along.
  bool IsAttention(const std::string& module) const {
    return !base_.PlacesOf(module + ".in_proj_weight").empty();
  }

  bool IsTargeted(const std::string& module) const {
    const std::string parent(ModuleOfTensor(module));
    return lora_.Targets(IsAttention(parent) ? parent : module) || lora_.Targets(module);
  }

  // The setting is a list for the input embedding, or lists by the endings of modules' names.
  std::vector<std::int64_t> TokenIndicesOf(const std::string& module) const {
    constexpr std::string_view kKey = "trainable_token_indices";
    const nlohmann::json* setting = lora_.settings().Find(kKey);
    if (setting == nullptr) return {};
    if (!setting->is_object()) return *lora_.settings().Integers(kKey);
    for (const auto& item : setting->items()) {
      if (!module.ends_with(item.key()) || item.value().is_null()) continue;
      return *lora_.settings().Object(kKey)->Integers(item.key());
    }
    return {};
  }

  const Checkpoint& adapter_;
  const LoraSettings& lora_;
  AdaptedBase base_;
  Steps steps_;
};

Path AdapterConfigOf(const Checkpoint& adapter) {
  const auto& artifacts = DataOf(adapter).artifacts;
  if (artifacts.empty()) {
    throw UsageError("Merged needs an adapter that was opened beside its adapter_config.json");
  }
  Path file = ConfigFolderOf(*artifacts[0]) / kAdapterConfigName;
  if (!IsAbsent(file)) return file;
  ThrowArtifactError(artifacts[0]->path,
                     "it is not a PEFT adapter: no adapter_config.json lies beside its weights");
}

}  // namespace
}  // namespace detail

Checkpoint Merged(const Checkpoint& base, const Checkpoint& adapter) {
  return detail::WatchingReads([&] {
    const detail::LoraSettings lora(detail::AdapterConfigOf(adapter));
    detail::RequireMergeable(lora.settings());
    detail::RequireTensors(base, "Merged");
    detail::RequireTensors(adapter, "Merged");
    return detail::MergePlan(base, adapter, lora).Run();
  });
}

}  // namespace ckptest
