#include "models/schemes/onnx_runtime.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/roles.h"
#include "models/decoding/decoded.h"
#include "models/schemes/onnx_wiring.h"
#include "models/schemes/parts.h"
#include "models/schemes/scheme.h"
#include "tensor/data.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kLongestOnnxBias = 1 << 20;

bool IsByteOfCodes(DType dtype) {
  return dtype == DType::kI8 || dtype == DType::kU8 || IsFloat8(dtype);
}

[[noreturn]] void RefuseOnnxCodes(const Path& path, std::string_view name, const Tensor& codes,
                                  std::string_view reason) {
  ThrowArtifactError(path, Cat("cannot dequantise ", NameText(name), " ",
                               TypeText(codes.dtype(), codes.shape()), ": ", reason));
}

// One weight and all that decodes it. It owns its parts, so that it can be decoded again later.
struct OnnxLayer {
  Path path;
  std::string name;  // Of the weight.
  OnnxNode node;
  std::optional<std::int64_t> axis;
  CheckpointEntry codes;
  CheckpointEntry scale;
  std::optional<CheckpointEntry> zero;
  std::optional<CheckpointEntry> input_scale;
};

class OnnxDecoder {
 public:
  explicit OnnxDecoder(const OnnxLayer& layer)
      : layer_(layer), codes_(layer.codes.Resolve()), scale_(layer.scale.Resolve()) {
    if (layer.zero) zero_ = layer.zero->Resolve();
  }

  Tensor Run() {
    RequireReadable(codes_);
    RequireFloats(layer_.scale.name, scale_);
    if (codes_.size() == 0) Refuse("it is empty");
    if (layer_.node.op == "MatMulNBits") return TransposedWithScales(DecodeNBits());
    if (zero_ && (zero_->dtype() != codes_.dtype() ||
                  (zero_->size() != 1 && zero_->size() != scale_.size()))) {
      RefusePart(layer_.zero->name, *zero_);
    }
    if (!IsByteOfCodes(codes_.dtype())) return DecodeBias();
    const Tensor weight = DecodeBytes();
    // The quantiser transposes an LSTM's matrices.
    const bool is_lstm = layer_.node.op == "DynamicQuantizeLSTM" && weight.shape().size() == 3;
    return is_lstm ? TransposedWithScales(weight) : weight;
  }

 private:
  Tensor DecodeBytes() const {
    const Shape shape = codes_.shape();
    Shape grid(shape.size(), 1);
    Decoding decoding = {.codes = Codes{codes_, codes_.dtype()}, .shape = Shape{1, codes_.size()}};
    decoding.zeros = zero_;
    decoding.scales = scale_;
    if (scale_.size() != 1) {
      std::int64_t block = layer_.node.Integer("block_size", 0);
      std::int64_t axis = layer_.axis.value_or(std::ssize(shape));
      // An LSTM may have a scale for each column of each direction.
      const bool is_stack = shape.size() == 3 && scale_.shape() == Shape{shape[0], shape[2]} &&
                            layer_.node.op == "DynamicQuantizeLSTM";
      if (is_stack) block = shape[axis = 1];
      if (axis < 0) axis += std::ssize(shape);
      if (axis < 0 || axis >= std::ssize(shape)) RefusePart(layer_.scale.name, scale_);
      const std::int64_t length = shape[axis];
      const std::int64_t outer = ElementCount(Shape(shape.begin(), shape.begin() + axis)).value();
      const std::int64_t inner = codes_.size() / outer / length;
      if (block > 0) {
        block = std::min(block, length);
        grid = shape;
        grid[axis] = CeilDivide(length, block);
        decoding.shape = inner == 1 ? Shape{outer, length} : Shape{outer, length, inner};
        decoding.block = inner == 1 ? ScaleBlock{1, block} : ScaleBlock{block, 1};
      } else {
        grid[axis] = length;
        decoding.shape = {outer, length * inner};
        decoding.block = {.columns = inner};
      }
      const bool fits = block > 0 ? is_stack || scale_.shape() == grid : scale_.size() == length;
      if (!fits) RefusePart(layer_.scale.name, scale_);
    }
    return Finished(Decoded(std::move(decoding)).Reshaped(shape), scale_.Reshaped(grid),
                    EncodingOfBytes());
  }

  // The decoders take no wide integers. A bias is short, so it is decoded now.
  Tensor DecodeBias() const {
    const Shape shape = codes_.shape();
    const std::int64_t size = codes_.size();
    if (Info(codes_.dtype()).kind != DTypeKind::kInteger || shape.size() > 1 ||
        size > kLongestOnnxBias) {
      Refuse(Cat(NameText(layer_.node.op), " is not supported for codes of this type"));
    }
    const auto values_of = [&](std::string_view name, const Tensor& part) {
      if (part.size() != 1 && part.size() != size) RefusePart(name, part);
      std::vector<double> values(part.size());
      part.Read(0, values);
      values.resize(size, double{values[0]});
      return values;
    };
    std::vector<double> values = values_of(layer_.codes.name, codes_);
    const auto apply = [&](const CheckpointEntry& part, const auto& operation) {
      std::ranges::transform(values, values_of(part.name, part.Resolve()), values.begin(),
                             operation);
    };
    if (layer_.zero) apply(*layer_.zero, std::minus());
    apply(layer_.scale, std::multiplies());
    if (layer_.input_scale) apply(*layer_.input_scale, std::multiplies());
    return Finished(Tensor(shape, std::move(values)).Cast(DType::kF32),
                    scale_.Reshaped(Shape(shape.size(), scale_.size())),
                    Cat("int", 8 * Info(codes_.dtype()).block_bytes));
  }

  // Rows of whole blocks, one for each output. The zero points are packed as the codes are.
  Tensor DecodeNBits() const {
    const OnnxNode& node = layer_.node;
    const std::int64_t bits = node.Integer("bits", 4);
    const std::int64_t block = node.Integer("block_size", 0);
    const std::int64_t rows = node.Integer("N", 0);
    const std::int64_t columns = node.Integer("K", 0);
    if (!node.Input(4).empty()) Refuse("MatMulNBits is not supported with a g_idx");
    if (node.Integer("weight_prepacked", 0) != 0) Refuse("MatMulNBits is not supported prepacked");
    if (bits != 2 && bits != 4 && bits != 8) Refuse(Cat("MatMulNBits has ", bits, " bits"));
    const std::int64_t room = codes_.size() * 8 / bits;
    const auto is_within = [&](std::int64_t count) { return count > 0 && count <= room; };
    if (codes_.encoding() != "U8" || !is_within(rows) || !is_within(columns) || !is_within(block) ||
        block % 8 != 0 || room % rows != 0 || room / rows != CeilDivide(columns, block) * block) {
      Refuse(Cat("MatMulNBits gives it ", rows, " rows of ", columns, " in ", GroupsText(block)));
    }
    const Shape grid = {rows, CeilDivide(columns, block)};
    if (scale_.size() != rows * grid[1]) RefusePart(layer_.scale.name, scale_);
    const auto unpacked = [&](const Tensor& packed) {
      return Codes{packed, DType::kU8, static_cast<int>(bits)};
    };
    Tensor zeros = zero_.value_or(Constant(static_cast<float>(1 << (bits - 1))));
    if (zero_) {
      const bool is_packed = zeros.dtype() == DType::kU8;
      if (!is_packed) RequireFloats(layer_.zero->name, zeros);
      if (zeros.size() != rows * (is_packed ? CeilDivide(grid[1] * bits, 8) : grid[1])) {
        RefusePart(layer_.zero->name, zeros);
      }
      if (is_packed) zeros = Decoded({.codes = unpacked(zeros), .shape = grid});
    }
    return Finished(Decoded({.codes = unpacked(codes_),
                             .shape = Shape{rows, columns},
                             .block = ScaleBlock{1, block},
                             .zeros = zeros,
                             .scales = scale_}),
                    scale_.Reshaped(grid), Cat("int", bits));
  }

  // The codes' own is "I8", "U4" and so on.
  std::string EncodingOfBytes() const {
    if (IsFloat8(codes_.dtype())) return ByteWideEncoding(codes_.dtype(), false);
    return Cat("int", codes_.encoding().back());
  }

  Tensor Finished(const Tensor& values, const Tensor& grid, std::string encoding) const {
    TensorData payload = DataOf(codes_);
    payload.with_companions =
        Checkpoint({{layer_.name + "_quantized", codes_}, {layer_.name + "_scale", grid}});
    TensorData data = DeriveFrom(codes_, DType::kF32, values.shape());
    data.bytes = BytesOf(values);
    data.encoding = std::move(encoding);
    data.decoded_from = MakeTensor(std::move(payload));
    return MakeTensor(std::move(data));
  }

  void RequireFloats(std::string_view name, const Tensor& part) const {
    const DTypeInfo& info = Info(part.dtype());
    if (info.kind != DTypeKind::kFloat || info.block_values != 1 || info.to_float == nullptr) {
      RefusePart(name, part);
    }
  }

  [[noreturn]] void RefusePart(std::string_view name, const Tensor& part) const {
    Refuse(Cat(Quoted(name), " is ", TypeText(part.dtype(), part.shape()),
               ", which does not fit it as ", NameText(layer_.node.op), " reads it"));
  }

  [[noreturn]] void Refuse(std::string_view reason) const {
    RefuseOnnxCodes(layer_.path, layer_.codes.name, codes_, reason);
  }

  const OnnxLayer& layer_;
  Tensor codes_;
  Tensor scale_;
  std::optional<Tensor> zero_;
};

// Of the tensors that one file gives a checkpoint.
class OnnxDequantiser {
 public:
  OnnxDequantiser(const CheckpointData& data, const Artifact& artifact)
      : data_(data), artifact_(artifact), graph_(artifact) {
    for (const CheckpointEntry& entry : data.entries) {
      const Tensor tensor = entry.Resolve();
      const std::optional<Origin>& origin = DataOf(tensor).origin;
      // A tensor that was put in the place of the file's is known by its name.
      if (origin && origin->artifact.get() != &artifact && IsFromOnnx(tensor)) continue;
      const bool is_own = IsFromOnnx(tensor);
      const std::string& stored =
          is_own && !graph_.FindTensor(entry.name) ? origin->name : entry.name;
      if (!is_own && !graph_.FindTensor(stored)) continue;
      if (!IsDecodedOnnxWeight(entry.name, tensor)) held_.push_back({stored, &entry});
      by_stored_name_.emplace(stored, &entry);
    }
  }

  std::vector<CheckpointEntry> Run(bool refuses_the_rest) {
    std::vector<CheckpointEntry> entries;
    for (const auto& [stored, entry] : held_) {
      if (std::optional<OnnxLayer> layer = LayerOf(stored, *entry))
        entries.push_back(Decode(*layer));
    }
    for (const auto& [stored, entry] : held_) {
      if (refuses_the_rest && !used_.contains(entry)) RequirePlain(stored, *entry);
    }
    for (const CheckpointEntry& entry : data_.entries) {
      if (!used_.contains(&entry)) entries.push_back(entry);
    }
    std::ranges::sort(entries, {}, &CheckpointEntry::name);
    return entries;
  }

 private:
  std::optional<OnnxLayer> LayerOf(const std::string& stored, const CheckpointEntry& entry) {
    const OnnxTensor* codes = graph_.FindTensor(stored);
    if (codes == nullptr) return std::nullopt;
    const std::vector<OnnxWiring> wirings = WiringsOf(graph_, *codes);
    if (wirings.empty()) return std::nullopt;
    const auto refuse = [&](std::string_view reason) {
      RefuseOnnxCodes(artifact_.path, entry.name, entry.Resolve(), reason);
    };
    const OnnxWiring& wiring = wirings.front();
    for (const OnnxWiring& other : wirings) {
      if (other.scale == wiring.scale && other.zero == wiring.zero) continue;
      refuse(Cat("the nodes ", Quoted(wiring.node->name), " and ", Quoted(other.node->name),
                 " give it different scales or zero points"));
    }
    if (entry.Resolve().shape() != codes->shape) refuse("a view has changed its shape");
    const auto part = [&](const std::string& name) -> std::optional<CheckpointEntry> {
      if (name.empty()) return std::nullopt;
      const auto found = by_stored_name_.find(SourceOf(name));
      if (found == by_stored_name_.end()) {
        refuse(Cat("it needs ", Quoted(name), ", which ",
                   graph_.FindTensor(SourceOf(name)) ? "the file has but the selection leaves out"
                                                     : "the graph computes"));
      }
      used_.insert(found->second);
      return *found->second;
    };
    used_.insert(&entry);
    // The quantiser leaves the original too, if another node needs it.
    std::string name(WithoutQuantiserEnding(entry.name));
    while (name != entry.name && (data_.Find(name) != nullptr || !new_names_.insert(name).second)) {
      name += "_decoded";
    }
    OnnxLayer layer = {artifact_.path, name, *wiring.node, wiring.axis, entry, {}, {}, {}};
    layer.scale = part(wiring.scale).value();
    layer.zero = part(wiring.zero);
    layer.input_scale = part(wiring.input_scale);
    return layer;
  }

  // An exporter stores equal scales once, and gives the others' names to Identity nodes.
  const std::string& SourceOf(const std::string& value) const {
    const OnnxNode* node = graph_.ProducerOf(value);
    return node != nullptr && node->op == "Identity" ? node->Input(0) : value;
  }

  static CheckpointEntry Decode(const OnnxLayer& layer) {
    Tensor weight = OnnxDecoder(layer).Run();
    const bool is_made_on_demand = layer.codes.make || layer.scale.make;
    if (!is_made_on_demand) return layer.codes.As(layer.name, std::move(weight));
    return layer.codes.As(layer.name, [layer] { return OnnxDecoder(layer).Run(); });
  }

  // Bytes of four axes are more likely a mask, as GPT-2's are, unless their operator says
  // otherwise.
  void RequirePlain(const std::string& stored, const CheckpointEntry& entry) const {
    const Tensor tensor = entry.Resolve();
    const DType dtype = tensor.dtype();
    const bool is_narrow = IsByteOfCodes(dtype) || dtype == DType::kF4;
    const std::size_t rank = tensor.shape().size();
    if (!is_narrow && Info(dtype).kind != DTypeKind::kInteger) return;
    const std::vector<OnnxUse>& uses = graph_.DirectUsesOf(stored);
    const auto quantised = std::ranges::find_if(uses, [](const OnnxUse& use) {
      const OnnxNode& node = *use.node;
      return node.op.ends_with("Integer") || node.op.starts_with("QLinear") ||
             (!node.domain.empty() && !node.domain.starts_with("ai.onnx"));
    });
    const bool is_matrix = is_narrow && rank >= 2 && (dtype != DType::kU8 || rank < 4);
    const bool is_operand = quantised != uses.end() && tensor.size() > 1 &&
                            (is_narrow || (rank >= 2 && dtype != DType::kI64));
    if (!is_matrix && !is_operand && WithoutQuantiserEnding(stored) == stored) return;
    const std::string reason =
        uses.empty()
            ? "no node uses it, so its scale is unknown"
            : Cat("it is stored for ", NameText((is_operand ? *quantised : uses[0]).node->op),
                  ", in a form that is not supported");
    RefuseOnnxCodes(artifact_.path, entry.name, tensor, reason);
  }

  const CheckpointData& data_;
  const Artifact& artifact_;
  OnnxGraph graph_;
  std::vector<std::pair<std::string, const CheckpointEntry*>> held_;  // Not yet decoded.
  std::map<std::string, const CheckpointEntry*> by_stored_name_;
  std::set<const CheckpointEntry*> used_;
  std::set<std::string> new_names_;
};

Checkpoint DecodeOnnxArtifacts(const Checkpoint& checkpoint, bool refuses_the_rest) {
  Checkpoint result = checkpoint;
  const auto& artifacts = DataOf(checkpoint).artifacts;
  for (const auto& artifact : artifacts) {
    if (artifact->format != kOnnxFormat) continue;
    auto entries = OnnxDequantiser(DataOf(result), *artifact).Run(refuses_the_rest);
    result = MakeCheckpoint({std::move(entries), artifacts});
  }
  return result;
}

}  // namespace

Checkpoint WithOnnxWeightsDecoded(const Checkpoint& checkpoint) {
  return DecodeOnnxArtifacts(checkpoint, false);
}

Checkpoint WithAllOnnxWeightsDecoded(const Checkpoint& checkpoint) {
  return DecodeOnnxArtifacts(checkpoint, true);
}

// Arithmetic forgets the codes behind a tensor, but its name has still lost their ending.
bool IsDecodedOnnxWeight(std::string_view name, const Tensor& tensor) {
  const TensorData& data = DataOf(tensor);
  if (data.decoded_from) return true;
  return data.origin && WithoutQuantiserEnding(data.origin->name) != data.origin->name &&
         WithoutQuantiserEnding(name) == name && Info(data.dtype).kind == DTypeKind::kFloat &&
         Info(data.dtype).block_bytes > 1;
}

Tensor TransposedWithScales(const Tensor& weight) {
  TensorData data = DataOf(weight.Transposed());
  if (!data.decoded_from || !DataOf(*data.decoded_from).with_companions) {
    return MakeTensor(std::move(data));
  }
  TensorData payload = DataOf(*data.decoded_from);
  payload.with_companions =
      ViewEach(*payload.with_companions, [](const std::string& name, const Tensor& part) {
        return name.ends_with("_scale") ? part.Transposed() : part;
      });
  data.decoded_from = MakeTensor(std::move(payload));
  return MakeTensor(std::move(data));
}

// The names tell the checks which tensors of a file that is not dequantised are codes and scales.
Scheme OnnxRuntimeScheme() {
  using enum PayloadType;
  using enum Part;
  using enum Naming;
  static constexpr Convention kConventions[] = {
      {"_quantized", kNarrowFloatOrInteger, "_scale", kScale, kCommon},
      {"_quantized", kNarrowFloatOrInteger, "_zero_point", kOffset, kCommon},
      {"_Q4", kInteger, "_scales", kScale, kCommon},
      {"_Q4", kInteger, "_zero_points", kOffset, kCommon},
      {"_Q8", kInteger, "_scales", kScale, kCommon},
      {"_Q8", kInteger, "_zero_points", kOffset, kCommon},
      {"_Bnb4", kBytes, "_absmax", kScale, kCommon},
  };
  return {kConventions, [](Layer&) { return std::optional<Weight>(); }};
}

}  // namespace ckptest::detail
