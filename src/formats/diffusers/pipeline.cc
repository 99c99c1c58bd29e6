#include "formats/diffusers/pipeline.h"

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "formats/detect.h"
#include "formats/diffusers/components.h"
#include "formats/json_text.h"
#include "formats/limits.h"
#include "formats/shards/shards.h"
#include "io/store.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

void PutUnder(const std::string& component, Index& index) {
  const std::string prefix = component + '.';
  Artifact& artifact = index.artifact;
  for (StoredTensor& tensor : index.tensors) tensor.name.insert(0, prefix);
  for (std::string& name : artifact.plain_names) name.insert(0, prefix);
  for (std::string& flaw : artifact.flaws) flaw = Cat("in ", NameText(component), "/, ", flaw);
  artifact.metadata = [component, own = std::move(artifact.metadata)] {
    return nlohmann::json::object({{component, own ? own() : nlohmann::json::object()}});
  };
  if (!artifact.checksums) return;
  artifact.checksums = [prefix, own = std::move(artifact.checksums)] {
    std::vector<StoredChecksum> checksums = own();
    for (StoredChecksum& checksum : checksums) {
      for (std::string& name : checksum.tensors) name.insert(0, prefix);
    }
    return checksums;
  };
}

Index ReadComponent(const Path& folder, const Component& component, const ComponentFile& file,
                    const OpenOptions& options) {
  Index index = ReadFileAndItsParts(File::Open(folder / component.name / file.name), options);
  for (const ComponentFile* earlier = component.files.data(); earlier != &file; ++earlier) {
    if (earlier->variant != file.variant) continue;
    index.artifact.flaws.push_back(Cat(NameText(earlier->name), " has none of its shards, and ",
                                       "diffusers would take it instead of ", NameText(file.name)));
  }
  PutUnder(component.name, index);
  return index;
}

}  // namespace

std::optional<Index> ReadPipeline(const Path& folder, const OpenOptions& options) {
  const Path index_path = folder / kPipelineIndexName;
  if (IsAbsent(index_path)) return std::nullopt;
  const FilePtr index_file = File::Open(index_path);
  nlohmann::json listed = ReadJsonFile(index_path, options);
  const DismantleAtExit guard(listed);
  const std::vector<Component> components = FindComponents(index_path, listed, options);
  const std::string variant = ChooseVariant(folder, components);

  std::vector<Index> parts;
  std::vector<std::string> missing;
  std::uint64_t tensors = 0;
  for (const Component& component : components) {
    const ComponentFile* file = component.Find(variant);
    if (file == nullptr) file = component.Find("");
    if (file == nullptr) {
      missing.push_back(component.name);
      continue;
    }
    parts.push_back(ReadComponent(folder, component, *file, options));
    if (parts.back().tensors.empty()) missing.push_back(component.name);
    RequireWithinLimit(folder, "the tensor count of the components read so far",
                       tensors += parts.back().tensors.size(), options, kMaxTensors);
  }
  if (parts.empty()) return std::nullopt;

  Index whole = JoinShards(folder, std::move(parts));
  Artifact& artifact = whole.artifact;
  artifact.format = kPipelineFormat;
  artifact.side_files.push_back(index_file);
  for (const std::string& name : missing) {
    artifact.flaws.push_back(Cat("model_index.json names ", Quoted(name), ", but ", NameText(name),
                                 "/ has no weights that diffusers would load"));
  }
  if (!missing.empty())
    artifact.part_of = "a pipeline without the weights of " + NamesText(missing);
  return whole;
}

std::string_view ComponentOf(const TensorData& tensor) {
  const std::optional<Origin>& origin = tensor.origin;
  if (!origin || !origin->artifact || origin->artifact->format != kPipelineFormat) return {};
  return std::string_view(origin->name).substr(0, origin->name.find('.'));
}

}  // namespace ckptest::detail
