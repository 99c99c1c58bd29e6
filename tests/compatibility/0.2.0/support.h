// What the tests of this release share.
#pragma once

#include <ckptest/json.h>

#include "../0.1.0/support.h"

// These names would be ambiguous if ckptest.h or json.h included one of the headers below.
namespace own {
constexpr bool Trace = true, Schema = true, Muon = true;
}
namespace user {
using namespace own;
static_assert(Trace && Schema && Muon);
}  // namespace user

#include <ckptest/schema.h>
#include <ckptest/trace.h>
#include <ckptest/training.h>

using Json = nlohmann::json;
using Names = std::vector<std::string>;

inline Checkpoint OpenData(const std::string& name) { return Checkpoint::Open(DataFile(name)); }

// The source of data/int4 with its matrices 2% away, which is well within the error of four bits.
inline Checkpoint Tuned() {
  return OpenData("source").MapTensors([](const std::string& name, const Tensor& tensor) {
    if (!name.ends_with("_proj.weight")) return tensor;
    return (tensor + 0.02 * tensor.Transposed()).Cast(DType::kBF16);
  });
}

class Release : public InScratchFolder {
 protected:
  // A copy of a model in "edited/", with one value of its configuration replaced.
  static Checkpoint Edited(const std::string& model, const std::string& pointer, Json value) {
    Json config = ReadJson(DataFile(model) / "config.json");
    config[Json::json_pointer(pointer)] = std::move(value);
    WriteText("edited/config.json", config.dump());
    WriteSafetensors(OpenData(model), "edited/model.safetensors");
    return Checkpoint::Open("edited");
  }
};
