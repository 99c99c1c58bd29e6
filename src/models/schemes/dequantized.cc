// Dequantized: offers each tensor to the schemes, and then makes sure that what is left is plain.
#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ckptest/layout.h"
#include "dtypes/dtype_table.h"
#include "formats/diffusers/pipeline.h"
#include "formats/onnx/onnx.h"
#include "io/read_watch.h"
#include "models/schemes/layer.h"
#include "models/schemes/model.h"
#include "models/schemes/onnx_runtime.h"
#include "models/schemes/packed_data.h"
#include "models/schemes/parts.h"
#include "models/schemes/scale_conventions.h"
#include "models/schemes/scheme.h"
#include "tensor/data.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

// Old ComfyUI files have an empty tensor of this name.
constexpr std::string_view kComfyMarker = "scaled_fp8";

struct DecodedLayer {
  std::string name;
  Tensor values;
  std::vector<std::size_t> companions;  // Indices of the model's entries.
};

// A companion that the scheme did not ask for may change what the weight means.
void AccountForCompanions(Layer& layer) {
  for (const Convention& convention : Conventions()) {
    if (convention.naming == Naming::kCommon || !convention.FitsPayload(layer.payload())) continue;
    const std::optional<std::string> leaf = convention.CompanionOf(layer.leaf());
    if (!leaf || std::ranges::count(layer.used(), *leaf, &Layer::UsedCompanion::leaf) > 0) continue;
    if (convention.IsForActivations()) {
      layer.FindDispensable(*leaf);
    } else if (convention.part == Part::kDescriptor ? layer.FindDispensable(*leaf).has_value()
                                                    : layer.Has(*leaf)) {
      layer.Refuse(Cat("it has ", layer.NameOf(*leaf),
                       ", which is not supported with its scheme and its configuration"));
    }
  }
}

std::string DecodedName(std::string_view name, std::string_view leaf, const Weight& weight) {
  if (!weight.leaf || !name.ends_with(leaf)) return std::string(name);
  name.remove_suffix(leaf.size());
  if (weight.leaf->empty() && !name.empty()) name.remove_suffix(1);
  return Cat(name, *weight.leaf);
}

// The values keep the payload's origin, and a way back to the scales.
DecodedLayer Finished(std::string_view name, const Layer& layer, Weight weight) {
  DecodedLayer decoded = {DecodedName(name, layer.leaf(), weight), {}, {}};
  std::map<std::string, Tensor> stored = {{Cat(StemOf(name), layer.leaf()), layer.payload()}};
  for (const Layer::UsedCompanion& companion : layer.used()) {
    stored.emplace(Cat(StemOf(name), companion.leaf), companion.tensor);
    decoded.companions.push_back(companion.index);
  }
  TensorData payload = DataOf(layer.payload());
  payload.with_companions = Checkpoint(std::move(stored));

  TensorData data = DeriveFrom(layer.payload(), DType::kF32, weight.values.shape());
  data.bytes = DataOf(weight.values).bytes;
  data.layout = DataOf(weight.values).layout;
  data.encoding = std::move(weight.encoding);
  data.decoded_from = MakeTensor(std::move(payload));
  decoded.values = MakeTensor(std::move(data));
  return decoded;
}

// A tensor is known by its name, or else by the one that it has in its file.
std::optional<DecodedLayer> DecodeLayer(const QuantisedModel& model, std::string_view name,
                                        const Tensor& tensor) {
  const TensorData& data = DataOf(tensor);
  const auto may_be_payload = [&](const Convention& each) { return each.FitsPayload(tensor); };
  if (!data.bytes || IsFromOnnx(tensor) || std::ranges::none_of(Conventions(), may_be_payload))
    return std::nullopt;
  const std::string_view own_leaf = LeafOf(name);
  const std::string_view stored_leaf = data.origin ? LeafOf(data.origin->name) : own_leaf;
  for (const Scheme& scheme : Schemes()) {
    for (const std::string_view leaf : {own_leaf, stored_leaf}) {
      Layer layer(model, name, leaf, tensor);
      if (std::optional<Weight> weight = scheme.read(layer)) {
        AccountForCompanions(layer);
        return Finished(name, layer, std::move(*weight));
      }
      if (stored_leaf == own_leaf) break;
    }
  }
  return std::nullopt;
}

class Dequantiser {
 public:
  Dequantiser(const Checkpoint& checkpoint, const DequantizeOptions& options)
      : checkpoint_(checkpoint),
        model_(std::make_shared<const QuantisedModel>(checkpoint, options.config)),
        entries_(model_->entries()),
        is_consumed_(entries_.size()) {}

  Checkpoint Run() {
    for (std::size_t index = 0; index < entries_.size(); ++index) Decode(index);
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      if (!is_consumed_[index] && Stays(entries_[index])) result_.push_back(entries_[index]);
    }
    if (decoded_in_.empty() && result_.size() == entries_.size()) return checkpoint_;
    std::ranges::sort(result_, {}, &CheckpointEntry::name);
    return MakeCheckpoint({std::move(result_), DataOf(checkpoint_).artifacts});
  }

 private:
  void Decode(std::size_t index) {
    const CheckpointEntry& entry = entries_[index];
    has_marker_ = has_marker_ || LeafOf(entry.name) == kComfyMarker;
    const Tensor tensor = entry.Resolve();
    std::optional<DecodedLayer> decoded = DecodeLayer(*model_, entry.name, tensor);
    if (!decoded) return;
    if (decoded->name != entry.name &&
        (checkpoint_.contains(decoded->name) || !new_names_.insert(decoded->name).second)) {
      Layer(*model_, entry.name, LeafOf(entry.name), tensor)
          .Refuse(Cat("there is a tensor ", Quoted(decoded->name), " already"));
    }
    is_consumed_[index] = true;
    decoded_in_.emplace(ComponentOf(DataOf(tensor)));
    bool is_made_on_demand = entry.make != nullptr;
    for (const std::size_t companion : decoded->companions) {
      is_consumed_[companion] = true;
      companion_leaves_.insert(LeafOf(entries_[companion].name));
      is_made_on_demand = is_made_on_demand || entries_[companion].make != nullptr;
    }
    if (!is_made_on_demand) return result_.push_back(entry.As(decoded->name, decoded->values));
    result_.push_back(entry.As(decoded->name, [model = model_, index] {
      const CheckpointEntry& source = model->entries()[index];
      const auto again = DecodeLayer(*model, source.name, source.Resolve());
      if (again) return again->values;
      throw UsageError(Cat("the MapTensors callback has changed the type of ", Quoted(source.name),
                           " since Dequantized saw it"));
    }));
  }

  // Whether a tensor that no scheme took is kept. It refuses one that is part of a quantised
  // weight.
  bool Stays(const CheckpointEntry& entry) const {
    const Tensor tensor = entry.Resolve();
    if (!DataOf(tensor).bytes || DataOf(tensor).decoded_from || IsFromOnnx(tensor)) return true;
    const Layer layer(*model_, entry.name, LeafOf(entry.name), tensor);
    if (layer.leaf() == kComfyMarker) return false;
    if (IsForActivations(layer, entry.name)) return !IsQuantised(layer);
    RequireWeightBeside(layer, entry.name);
    RequireUnscaled(layer, entry.name);
    return true;
  }

  bool IsQuantised(const Layer& layer) const {
    return decoded_in_.contains(ComponentOf(DataOf(layer.payload()))) || layer.settings();
  }

  bool IsForActivations(const Layer& layer, const std::string& name) const {
    return std::ranges::any_of(Conventions(), [&](const Convention& convention) {
      if (!convention.IsForActivations() || !name.ends_with(convention.companion)) return false;
      const std::optional<std::string> payload = convention.PayloadOf(name);
      if (!payload) return false;
      const bool is_exact = layer.leaf() == convention.companion;
      return convention.IsProvedByName(layer.payload()) ||
             (is_exact && layer.payload().size() == 1) ||
             (checkpoint_.contains(*payload) && convention.FitsPayload(checkpoint_.at(*payload)));
    });
  }

  // A scale beside a plain weight stays, as in a model that was calibrated but not compressed.
  void RequireWeightBeside(const Layer& layer, const std::string& name) const {
    std::optional<std::string> missing;
    for (const Convention& convention : Conventions()) {
      if (!name.ends_with(convention.companion)) continue;
      const bool is_companion =
          convention.naming == Naming::kDistinctive ||
          (convention.naming == Naming::kNeedsPayload && !convention.IsForActivations() &&
           layer.shape().size() >= 2 && companion_leaves_.contains(layer.leaf()));
      if (!is_companion) continue;
      std::optional<std::string> payload = convention.PayloadOf(name);
      if (payload && checkpoint_.contains(*payload)) return;
      if (!missing) missing = std::move(payload);
    }
    if (missing && IsQuantised(layer))
      layer.RefuseMisfit("the weight that it belongs to is missing");
  }

  // FP8 without scales is a plain type too, unless the model says that it is quantised.
  void RequireUnscaled(const Layer& layer, const std::string& name) const {
    const Tensor& tensor = layer.payload();
    const DTypeInfo& info = Info(tensor.dtype());
    const bool is_integer = info.kind == DTypeKind::kInteger && info.block_bytes <= 4;
    const std::size_t rank = layer.shape().size();
    const bool is_packed = IsPackedData(checkpoint_, name, tensor);
    if (!is_packed && (rank < 2 || !(is_integer || IsFloat8(tensor.dtype())))) return;
    const bool is_quantised = has_marker_ || IsQuantised(layer);
    layer.settings();  // An unknown method is the best reason to give.
    const std::optional<Origin>& origin = DataOf(tensor).origin;
    const bool is_weight = layer.leaf() == "weight" || (origin && LeafOf(origin->name) == "weight");
    const bool is_stack =
        rank == 3 && info.block_bytes == 1 && !AsLoneCompanion(name, tensor.dtype());
    if ((is_weight && (is_quantised || info.dtype == DType::kI8)) || (is_stack && is_quantised) ||
        (is_packed && is_weight)) {
      layer.RefuseMisfit("its scale is missing");
    }
    if (is_packed) layer.RefuseMisfit("it is packed data, and the rest of its weight is missing");
  }

  Checkpoint checkpoint_;
  std::shared_ptr<const QuantisedModel> model_;
  const std::vector<CheckpointEntry>& entries_;
  std::vector<bool> is_consumed_;
  std::set<std::string> new_names_;
  std::set<std::string_view> companion_leaves_;  // What this model calls its companions.
  std::vector<CheckpointEntry> result_;
  std::set<std::string, std::less<>> decoded_in_;  // A pipeline's components, or else "".
  bool has_marker_ = false;
};

}  // namespace
}  // namespace detail

Checkpoint Dequantized(const Checkpoint& checkpoint, const DequantizeOptions& options) {
  return detail::WatchingReads([&] {
    return detail::Dequantiser(detail::WithAllOnnxWeightsDecoded(checkpoint), options).Run();
  });
}

}  // namespace ckptest
