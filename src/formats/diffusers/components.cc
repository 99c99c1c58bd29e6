#include "formats/diffusers/components.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "formats/shards/shards.h"
#include "io/distant_file.h"
#include "io/store.h"
#include "text/errors.h"
#include "text/findings.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

struct WeightsName {
  std::string_view library;  // Empty for any.
  std::string_view before;   // A variant goes between the two, after a dot.
  std::string_view after;
};

// In the order in which each library looks for them.
constexpr WeightsName kWeightsNames[] = {
    {"diffusers", "diffusion_pytorch_model.safetensors.index", ".json"},
    {"diffusers", "diffusion_pytorch_model.safetensors", ".index.json"},  // Before diffusers 0.31.
    {"diffusers", "diffusion_pytorch_model", ".safetensors"},
    {"diffusers", "diffusion_pytorch_model", ".bin"},
    {"diffusers", "diffusion_pytorch_model.bin.index", ".json"},
    {"transformers", "model", ".safetensors"},
    {"transformers", "model.safetensors.index", ".json"},
    {"transformers", "pytorch_model", ".bin"},
    {"transformers", "pytorch_model.bin.index", ".json"},
    {"", "model", ".onnx"},
};

constexpr std::string_view kHelperFiles[] = {"scheduler_config.json", "tokenizer_config.json",
                                             "preprocessor_config.json", "guider_config.json"};

// A folder that cannot be listed is asked for each name that counts, apart from the variants.
std::vector<std::string> ComponentFileNames(const Path& folder) {
  if (StoreOf(folder).CanList()) {
    return IsFolder(folder) ? ListFileNames(folder) : std::vector<std::string>();
  }
  std::vector<std::string> names = {"config.json"};
  names.insert(names.end(), std::begin(kHelperFiles), std::end(kHelperFiles));
  for (const WeightsName& usual : kWeightsNames) names.push_back(Cat(usual.before, usual.after));
  ForEachAtOnce(names.size(), [&](std::size_t i) {
    if (IsAbsent(folder / names[i])) names[i].clear();
  });
  std::erase(names, "");
  return names;
}

std::optional<std::string> VariantIn(std::string_view file, const WeightsName& usual) {
  if (!file.starts_with(usual.before) || ParseNumberedName(file)) return std::nullopt;
  file.remove_prefix(usual.before.size());
  if (!file.ends_with(usual.after)) return std::nullopt;
  file.remove_suffix(usual.after.size());
  if (file.empty()) return "";
  if (file.rfind('.') != 0) return std::nullopt;
  return std::string(file.substr(1));
}

std::vector<ComponentFile> LoadableFiles(const Path& folder, const std::vector<std::string>& names,
                                         const std::string& library, const OpenOptions& options) {
  // Any other library's class may derive from either's.
  const bool is_known = library == "diffusers" || library == "transformers";
  std::vector<ComponentFile> files;
  for (const WeightsName& usual : kWeightsNames) {
    if (is_known && !usual.library.empty() && usual.library != library) continue;
    for (const std::string& name : names) {
      const std::optional<std::string> variant = VariantIn(name, usual);
      if (!variant) continue;
      files.push_back(
          {name, *variant, name.ends_with(".json") && !HasAnyIndexedShard(folder / name, options)});
    }
  }
  return files;
}

// A model saves a config.json, and a helper saves settings of its own. Either may be lost, and
// some models are called tokenizers.
bool NeedsWeights(const std::string& class_name, const std::vector<std::string>& files) {
  constexpr std::string_view kHelpers[] = {"Scheduler",        "Tokenizer", "Processor",
                                           "FeatureExtractor", "Guidance",  "Guider"};

  const bool by_class = std::ranges::any_of(
      kHelpers, [&](std::string_view helper) { return class_name.find(helper) != helper.npos; });
  const bool by_files = std::ranges::find_first_of(files, kHelperFiles) != files.end();
  return std::ranges::count(files, "config.json") > 0 ? !(by_class && by_files)
                                                      : !(by_class || by_files);
}

std::set<std::string> VariantsOf(const Component& component) {
  std::set<std::string> variants;
  for (const ComponentFile& file : component.files) {
    if (!file.is_stale) variants.insert(file.variant);
  }
  return variants;
}

}  // namespace

const ComponentFile* Component::Find(const std::string& variant) const {
  const auto found = std::ranges::find_if(
      files, [&](const ComponentFile& file) { return file.variant == variant && !file.is_stale; });
  return found == files.end() ? nullptr : &*found;
}

std::vector<Component> FindComponents(const Path& index_path, const nlohmann::json& index,
                                      const OpenOptions& options) {
  if (!index.is_object()) ThrowArtifactError(index_path, "it is not a JSON object");
  std::vector<Component> components;
  for (const auto& [name, entry] : index.get_ref<const nlohmann::json::object_t&>()) {
    // A component is [library, class]. The rest are the pipeline's own settings.
    if (name.starts_with('_') || !entry.is_array() || entry.size() < 2 || !entry[0].is_string()) {
      continue;
    }
    if (name.empty() || name.find_first_of(std::string_view("./\\\0", 4)) != name.npos) {
      ThrowArtifactError(
          index_path, Cat("the component ", Quoted(name), " is not the plain name of a subfolder"));
    }
    const Path folder = index_path.parent_path() / name;
    const std::vector<std::string> names = ComponentFileNames(folder);
    Component component = {name,
                           LoadableFiles(folder, names, entry[0].get<std::string>(), options)};
    if (!component.files.empty() ||
        NeedsWeights(entry[1].is_string() ? entry[1].get<std::string>() : "", names)) {
      components.push_back(std::move(component));
    }
  }
  return components;
}

std::string ChooseVariant(const Path& folder, const std::vector<Component>& components) {
  std::optional<std::set<std::string>> common;
  std::vector<std::string> offered;
  for (const Component& component : components) {
    const std::set<std::string> own = VariantsOf(component);
    if (own.empty() || own.contains("")) continue;
    if (!common) common = own;
    std::erase_if(*common, [&](const std::string& variant) { return !own.contains(variant); });
    for (const std::string& variant : own) {
      offered.push_back(Cat(component.name, '/', component.Find(variant)->name));
    }
  }
  if (!common) return "";
  if (common->size() == 1) return *common->begin();
  ThrowArtifactError(folder, Cat("some components have only variants of their weights, and no one "
                                 "variant is the choice; open each file by its path",
                                 ListNames("variants", offered)));
}

}  // namespace ckptest::detail
