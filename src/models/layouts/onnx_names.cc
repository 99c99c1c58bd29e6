#include "models/layouts/onnx_names.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "formats/onnx/roles.h"
#include "io/read_watch.h"
#include "models/layouts/onnx_modules.h"
#include "models/schemes/onnx_runtime.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// A name that the graph gives a tensor.
struct OnnxClaim {
  std::string name;
  bool is_transposed = false;
  // The exporter stored equal parameters once, and this is a further name of that one.
  bool is_alias = false;

  friend auto operator<=>(const OnnxClaim&, const OnnxClaim&) = default;
};

bool IsRightFactor(const OnnxUse& use) {
  const std::string& op = use.node->op;
  if (op == "QLinearMatMul" || op == "QGemm") return use.slot == 3;
  return use.slot == 1 && (op == "Gemm" || op.find("MatMul") != op.npos);
}

class OnnxNamer {
 public:
  explicit OnnxNamer(const Artifact& artifact)
      : artifact_(artifact), graph_(artifact), modules_(graph_) {}

  std::set<OnnxClaim> ClaimsOf(const CheckpointEntry& entry) const {
    const Tensor tensor = entry.Resolve();
    const TensorData& data = DataOf(tensor);
    const bool is_own = data.origin && data.origin->artifact.get() == &artifact_;
    if (is_own && !data.origin->in_module) return {};  // This view has named it already.
    const OnnxTensor* stored = graph_.FindTensor(is_own ? data.origin->name : entry.name);
    if (stored == nullptr) return {};
    const std::string name(WithoutQuantiserEnding(stored->name));
    // Codes of an unknown form stay as they are.
    if (name != stored->name && !IsDecodedOnnxWeight(entry.name, tensor)) return {};

    std::set<OnnxClaim> claims;
    for (const OnnxUse& use : graph_.UsesOf(*stored)) {
      const bool is_factor = IsRightFactor(use) && data.shape.size() == 2;
      std::optional<OnnxClaim> claim = is_factor ? ClaimOfFactor(name, *use.node) : std::nullopt;
      if (!claim) claim = AliasOf(name, use);
      if (claim) claims.insert(*claim);
    }
    return claims;
  }

 private:
  std::optional<OnnxClaim> ClaimOfFactor(const std::string& name, const OnnxNode& node) const {
    // ONNX Runtime's quantiser turns a Gemm into a MatMul, and transposes its weight.
    constexpr std::string_view kTransposed = "_Transposed";
    if (name.ends_with(kTransposed)) {
      const std::string original = name.substr(0, name.size() - kTransposed.size());
      if (IsParameterName(original)) return OnnxClaim{original, true};
    }
    const std::optional<std::string> module = modules_.LinearOf(node);
    if (!module) return std::nullopt;
    const OnnxClaim claim = {*module + "weight", node.Integer("transB", 0) == 0};
    if (IsMadeUpOnnxName(name)) return claim;
    // Its older releases did so under the same name.
    const bool was_gemm = node.name.find("/Gemm_MatMul") != node.name.npos;
    return was_gemm && claim.name == name ? std::optional(claim) : std::nullopt;
  }

  // The tracing exporter keeps a parameter's name on an Identity node. After torch.export, only the
  // modules that use the tensor tell.
  static std::optional<OnnxClaim> AliasOf(const std::string& name, const OnnxUse& use) {
    const OnnxNode& node = *use.node;
    std::string alias;
    if (node.op == "Identity") {
      if (IsParameterName(node.Output())) alias = node.Output();
    } else if (const std::optional<std::string> module = OnnxModules::ExportedLayerOf(node)) {
      const bool is_parameter = name.ends_with(".weight") || name.ends_with(".bias");
      const bool is_bias = node.op == "Add" || use.slot == 2;
      if (is_parameter && use.slot <= 2) alias = *module + (is_bias ? "bias" : "weight");
    }
    if (alias.empty() || alias == name) return std::nullopt;
    return OnnxClaim{alias, false, true};
  }

  const Artifact& artifact_;
  OnnxGraph graph_;
  OnnxModules modules_;
};

// The view stands for a state dict, so two of them may differ in their graphs' constants. An alias
// is an extra, since a source stores tied weights once.
CheckpointEntry AsInStateDict(const CheckpointEntry& entry, const std::optional<OnnxClaim>& claim) {
  const auto view = [claim](const Tensor& tensor) {
    TensorData data = DataOf(claim && claim->is_transposed ? TransposedWithScales(tensor) : tensor);
    if (data.origin) data.origin->in_module = false;
    if (data.origin && claim) data.origin->is_extra = claim->is_alias;
    return MakeTensor(std::move(data));
  };
  const std::string& name = claim ? claim->name : entry.name;
  if (!entry.make) return entry.As(name, view(entry.Resolve()));
  return entry.As(name, [entry, view] { return view(entry.Resolve()); });
}

std::vector<CheckpointEntry> NameOnnxEntries(const CheckpointData& data) {
  const OnnxNamer namer(*data.artifacts.front());
  std::vector<std::set<OnnxClaim>> claims;
  std::map<std::string, int> claimants;
  for (const CheckpointEntry& entry : data.entries) {
    for (const OnnxClaim& claim : claims.emplace_back(namer.ClaimsOf(entry)))
      ++claimants[claim.name];
  }
  std::vector<CheckpointEntry> entries;
  for (std::size_t i = 0; i < claims.size(); ++i) {
    const CheckpointEntry& entry = data.entries[i];
    bool stays = true;
    for (const OnnxClaim& claim : claims[i]) {
      // A name that two tensors might have is certain for neither.
      const CheckpointEntry* holder = data.Find(claim.name);
      const bool is_taken = holder != nullptr && (holder != &entry || claim.is_alias);
      if (is_taken || claimants[claim.name] > 1) continue;
      entries.push_back(AsInStateDict(entry, claim));
      stays = stays && claim.is_alias;
    }
    if (stays) entries.push_back(AsInStateDict(entry, std::nullopt));
  }
  std::ranges::sort(entries, {}, &CheckpointEntry::name);
  return entries;
}

}  // namespace

std::vector<CheckpointEntry> WithSourceNamesOfOnnx(const CheckpointData& data) {
  return WatchingReads([&] {
    const Checkpoint decoded = WithOnnxWeightsDecoded(MakeCheckpoint(data));
    return NameOnnxEntries(DataOf(decoded));
  });
}

}  // namespace ckptest::detail
