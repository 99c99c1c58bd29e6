// Published weights are a promise: they load into the model that their manifest names. Renaming a
// submodule or adding a buffer breaks that promise and no other test, so these tests keep it.
#include <ckptest/ckptest.h>
#include <ckptest/json.h>
#include <ckptest/torch.h>

#include <set>
#include <string>
#include <vector>

#include "models.h"

namespace {

using namespace ckptest;
using ::testing::IsEmpty;
using ::testing::Not;

std::vector<Path> Manifests() { return {"float32/manifest.json", "bfloat16/manifest.json"}; }

// A model whose training crashed has an "error" and no weights.
bool WasTrained(const nlohmann::json& entry) { return !entry.contains("error"); }

// A checkout without the artifacts skips. CI sets CKPTEST_IF_ABSENT=fail.
std::vector<ManifestEntry> ModelsOf(const std::vector<Path>& manifests) {
  return ManifestEntries(manifests, {.keep = WasTrained, .if_absent = IfAbsent::kSkip});
}

class Published : public ManifestTest {
 protected:
  static Path Folder() { return GetParam().dir / GetParam().name; }
  static Checkpoint Weights() { return Checkpoint::Open(Folder() / "weights.pt").Under("model."); }
  static std::shared_ptr<Forecaster> NamedModel() {
    return MakeForecaster(GetParam().fields.at("architecture"), GetParam().fields.at("width"));
  }
};

INSTANTIATE_TEST_SUITE_P(Runs, Published, ::testing::ValuesIn(ModelsOf(Manifests())), EntryName);

TEST_P(Published, LoadsIntoTheModelThatItNames) {
  const auto model = NamedModel();
  EXPECT_THAT(Weights(), LoadsStrictly(*model));
  EXPECT_THAT(GetParam().fields, JsonAt<std::int64_t>("/n_params", CountParameters(*model)));
}

TEST_P(Published, ForecastsWhatPythonDid) {
  const auto model = NamedModel();
  LoadStateDict(*model, Weights());
  model->eval();

  const Tensor series = Checkpoint::Open(GetParam().dir / "series.npy").at("series");
  const Tensor forecast = FromTorch(model->forward(ToTorch(series)));
  EXPECT_THAT(forecast, HasShape(series.shape()));
  EXPECT_THAT(forecast, AllFinite());
  EXPECT_THAT(forecast, TensorNear(Checkpoint::Open(Folder() / "forecast.npy").at("forecast"),
                                   {.relerr = 1e-4}));
}

TEST_P(Published, SaysWhereItsWeightsCameFrom) {
  EXPECT_THAT(GetParam().fields, JsonAt<std::string>("/weights_from", Not(IsEmpty())));
}

class BothRuns : public ArtifactTest {
 protected:
  BothRuns() : ArtifactTest(Manifests(), IfAbsent::kSkip) {}

  static std::set<std::string> ModelNames(const Path& manifest) {
    std::set<std::string> names;
    for (const ManifestEntry& entry : ModelsOf({manifest})) {
      EXPECT_THAT(entry.problem, IsEmpty());
      names.insert(entry.name);
    }
    return names;
  }
};

TEST_F(BothRuns, CoverTheSameModels) {
  EXPECT_THAT(ModelNames(Manifests()[0]), ::testing::ContainerEq(ModelNames(Manifests()[1])));
}

TEST_F(BothRuns, RecordTheirPrecision) {
  for (const Path& manifest : Manifests()) {
    EXPECT_THAT(ReadJson(Resolve(manifest)), JsonAt<std::string>("/precision", Not(IsEmpty())))
        << manifest;
  }
}

}  // namespace
