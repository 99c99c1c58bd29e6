// The contracts that scripts/demo runs: on $DEMO_CHECKPOINT and $DEMO_REFERENCE, or else on a small
// quantised model and its source.
#include <ckptest/ckptest.h>
#include <ckptest/json.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iomanip>

namespace {

using namespace ckptest;

Path PathFrom(const char* variable, const char* sample) {
  if (std::getenv("DEMO_CHECKPOINT") == nullptr) return Path(DEMO_SAMPLES) / sample;
  const char* path = std::getenv(variable);
  return path != nullptr ? path : "";
}

// ctest hides the output of a test that passes, so figures go to a file for the script to show.
std::ofstream Figures() {
  const char* path = std::getenv("DEMO_FIGURES");
  std::ofstream out(path != nullptr ? path : "/dev/null", std::ios::app);
  out << std::setprecision(8);
  return out;
}

bool IsGguf(const Checkpoint& model) { return Metadata(model).contains("general.architecture"); }

class Demo : public ::testing::Test {
 protected:
  const Checkpoint model = Checkpoint::Open(PathFrom("DEMO_CHECKPOINT", "model.Q8_0.gguf"));
};

TEST_F(Demo, TheFilesAreIntact) { EXPECT_THAT(model, IsIntact()); }

TEST_F(Demo, TheWeightsLookHealthy) { EXPECT_THAT(model, LooksHealthy()); }

TEST_F(Demo, EveryValueIsFinite) {
  EXPECT_THAT(model, AllFinite());
  const Summary values = Summarize(model);
  Figures() << model << "\n  " << values.count << " values from " << values.min << " to "
            << values.max << ", " << values.zeros << " zeros, norm " << values.l2_norm << '\n';
}

TEST_F(Demo, TheSharedTensorsAreNearTheReference) {
  const Path path = PathFrom("DEMO_REFERENCE", "model.safetensors");
  if (path.empty()) GTEST_SKIP() << "no reference was given";
  const Checkpoint reference = Checkpoint::Open(path);
  const Checkpoint actual =
      IsGguf(model) && !IsGguf(reference) ? InHuggingFaceLayout(model) : model;

  // A real contract would name the tensors that may be on one side only, and its own tolerance.
  EXPECT_THAT(actual.SharedWith(reference),
              CheckpointNear(reference.SharedWith(actual), {.relerr = 0.2, .cos = 0.98}));

  const Comparison all = Compare(actual, reference);
  std::ofstream figures = Figures();
  figures << "against " << reference << '\n';
  for (const Relation relation :
       {Relation::kIdentical, Relation::kCastEqual, Relation::kChanged, Relation::kShapeMismatch,
        Relation::kMissing, Relation::kUnexpected}) {
    figures << "  " << all.Count(relation) << ' ' << relation;
  }
  const auto worst = std::find_if(all.tensors.begin(), all.tensors.end(),
                                  [](const TensorDiff& diff) { return diff.distance.has_value(); });
  if (worst == all.tensors.end()) return;
  figures << "\n  pooled: relerr " << all.pooled->relerr << ", cos " << all.pooled->cos
          << "\n  worst:  relerr " << worst->distance->relerr << ", cos " << worst->distance->cos
          << " in " << ::testing::PrintToString(worst->name) << '\n';
}

// A converter's classic mistake is to transpose a square matrix, which no shape check can see.
// With no such matrix, the largest tensor is scaled instead.
Checkpoint WithOneTensorSpoilt(const Checkpoint& model) {
  std::string largest = model.names().at(0);
  for (const std::string& name : model.names()) {
    const Tensor tensor = model.at(name);
    const Shape shape = tensor.shape();
    if (shape.size() == 2 && shape[0] == shape[1] && shape[0] >= 16 &&
        ::testing::Value(tensor.Transposed(),
                         ::testing::Not(TensorNear(tensor, {.relerr = 0.1})))) {
      return model.With(name, tensor.Transposed());
    }
    if (tensor.size() > model.at(largest).size()) largest = name;
  }
  return model.With(largest, model.at(largest).Map([](double x) { return x == 0 ? 1 : 448 * x; }));
}

TEST_F(Demo, DISABLED_DeliberateFailure) {
  const Checkpoint spoilt = WithOneTensorSpoilt(model);
  EXPECT_THAT(spoilt, CheckpointNear(model, {.relerr = 0.05}));
}

}  // namespace
