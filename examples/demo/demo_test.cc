// The contracts that scripts/demo runs: on $DEMO_CHECKPOINT and $DEMO_SOURCE, or else on a small
// quantised model and its source.
#include <ckptest/ckptest.h>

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

class Demo : public ::testing::Test {
 protected:
  const Checkpoint model = Checkpoint::Open(PathFrom("DEMO_CHECKPOINT", "model.gguf"));
};

TEST_F(Demo, ItIsStillTheSameModel) {
  const Path path = PathFrom("DEMO_SOURCE", "source");
  if (path.empty()) GTEST_SKIP() << "no source was given";
  const Checkpoint source = Checkpoint::Open(path);

  // This is EXPECT_THAT(model, IsFaithfulTo(source)), but it keeps what a pass has to say.
  ::testing::StringMatchResultListener findings;
  EXPECT_TRUE(::testing::ExplainMatchResult(IsFaithfulTo(source), model, &findings))
      << findings.str();
  Figures() << model << " against " << source << ",\n  " << findings.str() << '\n';
}

TEST_F(Demo, TheFilesAreIntact) { EXPECT_THAT(model, IsIntact()); }

TEST_F(Demo, TheWeightsLookHealthy) { EXPECT_THAT(model, LooksHealthy()); }

TEST_F(Demo, EveryValueIsFinite) {
  EXPECT_THAT(model, AllFinite());
  const Summary values = Summarize(model);
  Figures() << model << "\n  " << values.count << " values from " << values.min << " to "
            << values.max << ", " << values.zeros << " zeros, norm " << values.l2_norm << '\n';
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
  EXPECT_THAT(spoilt, IsFaithfulTo(model));
}

}  // namespace
