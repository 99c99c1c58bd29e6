#include "formats/onnx/onnx.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "ckptest/error.h"
#include "formats/onnx/external.h"
#include "formats/onnx/graph.h"
#include "formats/onnx/roles.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

void ReadOnnxOpset(WireReader& wire, const WireField& field, nlohmann::json& opsets) {
  std::string domain;
  std::int64_t version = 0;
  wire.ForEach(wire.Content(field), [&](const WireField& part) {
    if (part.number == 1) domain = wire.Text(part);
    if (part.number == 2) version = wire.Integer(part);
  });
  opsets[domain.empty() ? "ai.onnx" : domain] = version;
}

// The keys are the names of ModelProto's fields.
nlohmann::json ReadOnnxMetadata(const FilePtr& file, const OpenOptions& options) {
  WireReader wire(file, options);
  nlohmann::json metadata = nlohmann::json::object();
  wire.ForEach(wire.whole(), [&](const WireField& field) {
    if (field.number == 1) metadata["ir_version"] = wire.Integer(field);
    if (field.number == 2) metadata["producer_name"] = wire.Text(field);
    if (field.number == 3) metadata["producer_version"] = wire.Text(field);
    if (field.number == 4) metadata["domain"] = wire.Text(field);
    if (field.number == 5) metadata["model_version"] = wire.Integer(field);
    if (field.number == 6) metadata["doc_string"] = wire.Text(field);
    if (field.number == 8) ReadOnnxOpset(wire, field, metadata["opset_import"]);
    if (field.number == 14) {
      const WirePair pair = ReadWirePair(wire, field);
      metadata["metadata_props"][pair.key] = pair.value;
    }
  });
  return metadata;
}

// Reading the last block of packed varints counts them all.
std::vector<std::string> FindMiscountedVarints(const std::vector<Bytes>& sources) {
  std::vector<std::string> flaws;
  for (const Bytes& source : sources) {
    const std::int64_t length = std::min<std::int64_t>(source->size(), 8);
    try {
      ReadString(*source, source->size() - length, length);
    } catch (const IoError&) {
      throw;
    } catch (const ArtifactError& error) {
      flaws.push_back(CauseOf(error, Voice::kCpp));
    }
  }
  return flaws;
}

}  // namespace

bool ResemblesOnnx(std::string_view head) {
  // A TensorFlow SavedModel starts alike, with the version 1. ONNX has been at 3 or more since
  // 2017.
  constexpr std::string_view kNextTags = "\x12\x1A\x22\x28\x32\x3A\x42\x72";
  return head.size() > 2 && head[0] == '\x08' && head[1] >= 3 && head[1] < 64 &&
         kNextTags.find(head[2]) != kNextTags.npos;
}

Index ReadOnnx(const FilePtr& file, const OpenOptions& options) {
  const OnnxGraph graph(file, options);
  Index index;
  Artifact& artifact = index.artifact;
  artifact.path = file->path();
  artifact.format = kOnnxFormat;
  artifact.files = {file};
  artifact.metadata = [file, options] { return ReadOnnxMetadata(file, options); };

  const auto external = LocateExternalData(graph.tensors(), options, artifact.files);
  std::vector<Bytes> uncounted;
  index.tensors.reserve(external.size());
  for (std::size_t i = 0; i < external.size(); ++i) {
    const OnnxTensor& tensor = graph.tensors()[i];
    TensorData data = OnnxTensorData(tensor, Region::Whole(file), external[i]);
    data.origin.value().in_module = true;
    data.origin.value().is_extra = IsOnnxExtra(graph, tensor);
    if (data.bytes && tensor.typed.type == WireType::kVarint && tensor.typed.most > 0) {
      uncounted.push_back(data.bytes);
    }
    index.tensors.push_back({tensor.name, std::move(data)});
  }
  artifact.find_flaws = [uncounted] { return FindMiscountedVarints(uncounted); };

  if (std::vector<std::string> undefined = graph.undefined(); !undefined.empty()) {
    std::ranges::sort(undefined);
    undefined.erase(std::unique(undefined.begin(), undefined.end()), undefined.end());
    artifact.flaws.push_back("the graph uses values that it lacks: " + NamesText(undefined));
  }
  return index;
}

bool IsFromOnnx(const Tensor& tensor) {
  const std::optional<Origin>& origin = DataOf(tensor).origin;
  return origin && origin->artifact && origin->artifact->format == kOnnxFormat;
}

}  // namespace ckptest::detail
