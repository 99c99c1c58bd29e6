// The models of tests/data/schemes, each with one quantised layer, "model.up".
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "ckptest/json.h"
#include "support/file_builders.h"
#include "support/testing.h"

namespace ckptest::test {

inline Checkpoint Quantised(const std::string& name) {
  return Checkpoint::Open(DataPath("schemes") / name);
}

inline Checkpoint ExpectedOf(const std::string& name) {
  return Checkpoint::Open(DataPath("schemes/expected") / (name + ".safetensors"));
}

// The weights in a folder of their own, with no configuration.
inline Checkpoint CopyWithoutConfig(const std::string& name, const TempDir& folder) {
  return Checkpoint::Open(
      CopyOfData(Path("schemes") / name / "model.safetensors", folder / "model.safetensors"));
}

// The same with a JSON merge patch applied to its quantisation settings.
inline Checkpoint CopyWithSettings(const std::string& name, const std::string& patch,
                                   const TempDir& folder) {
  nlohmann::json config = ReadJson(DataPath("schemes") / name / "config.json");
  config.front().merge_patch(nlohmann::json::parse(patch));
  folder.Write("config.json", config.dump());
  return CopyWithoutConfig(name, folder);
}

}  // namespace ckptest::test
