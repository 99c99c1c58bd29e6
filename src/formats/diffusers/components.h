// The models that model_index.json names, and the files that diffusers could load for each.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

struct ComponentFile {
  std::string name;
  std::string variant;    // "fp16", or empty.
  bool is_stale = false;  // An index with none of its shards, as downloading "*.json" leaves.
};

struct Component {
  std::string name;
  std::vector<ComponentFile> files;  // The preferred come first. A model may have lost them all.

  // The file to open if `variant` is asked for, and only of that variant. Null if there is none.
  const ComponentFile* Find(const std::string& variant) const;
};

// Leaves out what is null or needs no weights. Throws ArtifactError for a name that is no
// subfolder's.
std::vector<Component> FindComponents(const Path& index_path, const nlohmann::json& index,
                                      const OpenOptions& options);

// Empty if every component with weights has plain ones, and else the variant that makes up for
// those that do not. Throws ArtifactError unless there is exactly one.
std::string ChooseVariant(const Path& folder, const std::vector<Component>& components);

}  // namespace ckptest::detail
