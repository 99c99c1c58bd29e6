#include <cmath>
#include <string>

#include "ckptest/matchers/health.h"
#include "patients.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::HasSubstr, ::testing::Not;

Checkpoint OpenSoundFile(const std::string& name) {
  return Checkpoint::Open(DataPath("health/" + name));
}

TEST(HealthOfState, NeedOnlyBeFiniteAndNotAbsurd) {
  for (const char* file : {"optimizers.pt", "nested.pt", "rprop_dcp", "imatrix.gguf"}) {
    const Checkpoint state = OpenSoundFile(file);
    EXPECT_THAT(state, LooksHealthy()) << file;
    for (const std::string& name : state.names()) {
      EXPECT_THAT(Complaint(state.With(name, Filled(state.at(name), 0, 1, NAN))), HasSubstr(name));
    }
  }
  const Tensor moments = Gaussian({64, 64}, 1);
  EXPECT_THAT(Just("state.0.exp_avg", Filled(moments, 9, 18, 1e12)), LooksHealthy());
  EXPECT_THAT(Just("state.0.exp_avg", Filled(moments, 9, 18, 1e30)), Not(LooksHealthy()));
}

TEST(HealthOfState, IsKnownUnderOtherNames) {
  EXPECT_THAT(OpenSoundFile("nested.pt").Select("g_opt.*").StripPrefixes({"g_opt.state."}),
              LooksHealthy());
}

TEST(HealthOfState, WeightsBesideItOrUnderItsNameAreStillJudged) {
  const Tensor zeros = Constant({8, 8}, 0);
  EXPECT_THAT(OpenSoundFile("nested.pt").With("g.layers.0.proj.weight", zeros),
              Not(LooksHealthy()));
  for (const char* name : {"state.3.anything", "o.state.fc.weight.anything"}) {
    EXPECT_THAT(Just(name, zeros), LooksHealthy()) << name;
  }
  for (const char* name : {"state.3.weight", "state.model.fc.weight", "state.0.attn.wq",
                           "state_dict.0.w", "hidden_state.0.w"}) {
    EXPECT_THAT(Just(name, zeros), Not(LooksHealthy())) << name;
  }
}

TEST(HealthOfAdapters, AreNormalAtTheStart) {
  const Checkpoint adapters = OpenSoundFile("adapters.safetensors");
  EXPECT_THAT(adapters, LooksHealthy());
  for (const char* factor : {"*.0.proj.hada_w1_a", "*.0.proj.delora_A", "*.0.proj.lora_A"}) {
    const std::string name = adapters.Select(factor).names().at(0);
    EXPECT_THAT(Complaint(adapters.With(name, 0 * adapters.at(name))), HasSubstr(name));
  }
  EXPECT_THAT(Just("layers.0.proj_B", Constant({8, 8}, 0)), Not(LooksHealthy())) << "it has no A";
}

TEST(HealthOfExtras, OnlyNaNFails) {
  EXPECT_THAT(Checkpoint::Open(DataPath("modules/whole.pt")), LooksHealthy());
  EXPECT_THAT(Complaint(Checkpoint::Open(DataPath("modules/other_gain.pt"))), HasSubstr("gain"));
}

TEST(HealthOfExtras, OneThatCannotBeReadIsNamed) {
  ::testing::StringMatchResultListener why;
  EXPECT_TRUE(::testing::ExplainMatchResult(LooksHealthy(), OpenSoundFile("extras.pt"), &why));
  EXPECT_EQ(
      why.str(),
      "which shows no sign of damage in 3 tensors (not read, and in no state dict: adjacency)");
}

TEST(HealthOfTables, RotaryFactorsMayBeHuge) {
  EXPECT_THAT(Just("rope_freqs.weight", Filled(Constant({256}, 1), 64, 192, 1e30)), LooksHealthy());
}

}  // namespace
}  // namespace ckptest::test
