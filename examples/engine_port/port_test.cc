// Holds a port of a model against PyTorch: first its weights' names and shapes, then every
// activation, and last its logits. data/dump.py made the files.
#include <ckptest/ckptest.h>
#include <ckptest/eigen.h>
#include <ckptest/schema.h>
#include <ckptest/trace.h>

#include <cmath>
#include <iostream>
#include <string>

#include "transformer.h"

namespace {

using namespace ckptest;
using engine::kWidth;
using ::testing::HasSubstr;

Schema WhatTheEngineLoads() {
  Schema schema = {{"embed.weight", {.shape = {-1, kWidth}}}};
  const auto add = [&](const std::string& module, const Shape& shape) {
    schema[module + ".weight"] = {.shape = shape, .dtypes = {DType::kF32}};
    schema[module + ".bias"] = {.shape = {shape[0]}, .dtypes = {DType::kF32}};
  };
  const std::int64_t width = kWidth;
  for (int layer = 0; layer < engine::kLayers; ++layer) {
    const std::string at = "layers." + std::to_string(layer);
    add(at + ".norm1", {width});
    add(at + ".qkv", {3 * width, width});
    add(at + ".out", {width, width});
    add(at + ".norm2", {width});
    add(at + ".up", {2 * width, width});
    add(at + ".down", {width, 2 * width});
  }
  add("norm", {width});
  add("head", {-1, width});
  return schema;
}

class EnginePort : public ArtifactTest {
 protected:
  EnginePort() : ArtifactTest({"model.safetensors", "golden.pt"}) {}

  Checkpoint Golden() const { return Open("golden.pt").Except("tokens"); }

  // Runs the engine on PyTorch's tokens, and gives all that it computed.
  Checkpoint Activations(engine::Transformer model = {}) const {
    const Checkpoint weights = Open("model.safetensors");
    Trace trace;
    model.weight = [&](const std::string& name) -> engine::Matrix {
      return ToEigen(weights.at(name)).cast<float>();
    };
    model.observe = [&](const std::string& name, const engine::Matrix& value) {
      trace.Record(name, FromEigen(value));
    };
    model.Forward(ToEigen(Open("golden.pt").at("tokens")).cast<int>());
    return trace.checkpoint();
  }
};

TEST_F(EnginePort, TheCheckpointIsWhatTheEngineLoads) {
  EXPECT_THAT(Open("model.safetensors"), MatchesSchema(WhatTheEngineLoads()));
}

TEST_F(EnginePort, EveryLayerAgrees) {
  EXPECT_THAT(Activations(), TraceNear(Golden(), {.relerr = 1e-5}));
}

TEST_F(EnginePort, TheLogitsAgree) {
  EXPECT_THAT(Activations().at("head"),
              LogitsNear(Golden().at("head"), {.max_kl = 1e-10, .top1 = 1}));
}

// The planted bug: a quicker GELU, which many models use, but not this one.
float TanhGelu(float x) {
  return x * (1 + std::tanh(0.7978846F * (x + 0.044715F * x * x * x))) / 2;
}

TEST_F(EnginePort, APlantedBugIsFoundWhereItIs) {
  ::testing::StringMatchResultListener why;
  const CheckpointMatcher agrees = TraceNear(Golden(), {.relerr = 1e-5});
  EXPECT_FALSE(agrees.MatchAndExplain(Activations({.activation = TanhGelu}), &why));
  EXPECT_THAT(why.str(), HasSubstr("layers.0.act is the first to diverge"));
  EXPECT_THAT(why.str(), HasSubstr("the activation is GELU's tanh approximation"));
  std::cout << why.str() << '\n';
}

}  // namespace
