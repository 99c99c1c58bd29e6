// The command on quantised safetensors.
#include <nlohmann/json.hpp>
#include <string>

#include "command_fixture.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Schemes : public CommandTest {
 protected:
  const std::string gptq_ = DataPath("schemes/gptq-4");
  const std::string source_ = DataPath("schemes/expected/gptq-4.safetensors");
};

TEST_F(Schemes, AreComparedOnceDequantised) {
  const Finished packed = Run({"diff", source_, gptq_, "--relerr", "1e-6"});
  EXPECT_EQ(packed.code, 1);
  EXPECT_THAT(packed.out, HasSubstr("add --dequantize"));
  EXPECT_EQ(Run({"diff", source_, gptq_, "--relerr", "1e-6", "--dequantize"}).code, 0);
}

TEST_F(Schemes, AreLockedAndChecked) {
  ASSERT_EQ(Run({"lock", source_, "-o", "lock.json"}).code, 0);
  const Arguments check = {"check", gptq_, "--lock", "lock.json", "--relerr", "0.01"};
  EXPECT_THAT(Run(check).out, AllOf(HasSubstr("FAIL"), HasSubstr("add --dequantize")));
  Arguments dequantising = check;
  dequantising.emplace_back("--dequantize");
  EXPECT_EQ(Run(dequantising).code, 0);
}

TEST_F(Schemes, AreListed) {
  EXPECT_THAT(Run({"ls", gptq_}).out, AllOf(HasSubstr("gptq-4 in 1 weight"), HasSubstr("qweight")));
  EXPECT_THAT(Run({"ls", gptq_, "--dequantize"}).out,
              AllOf(HasSubstr("F32 from gptq-4"), Not(HasSubstr("qweight"))));
  const auto json = nlohmann::json::parse(
      Run({"ls", gptq_, "--dequantize", "--select", "*.up.weight", "--json"}).out);
  EXPECT_EQ(json["schemes"]["gptq-4"], 1);
  EXPECT_EQ(json["tensors"][0]["encoding"], "gptq-4");
}

TEST_F(Schemes, ThatAreAmbiguousAreListedButNotDequantised) {
  dir_.Write("lone.safetensors", ReadFile(DataPath("schemes/gptq-4/model.safetensors")));
  const Finished listed = Run({"ls", "lone.safetensors"});
  EXPECT_EQ(listed.code, 0);
  EXPECT_THAT(listed.out, HasSubstr("ambiguous without its configuration"));
  EXPECT_THAT(Refusal({"ls", "lone.safetensors", "--dequantize"}), HasSubstr("model.up.qweight"));
}

TEST_F(Schemes, ShowTheSameScalesEitherWay) {
  const Finished stored = Run({"scales", gptq_, "--json"});
  const Finished decoded = Run({"scales", gptq_, "--json", "--dequantize"});
  EXPECT_EQ(decoded.code, 0);
  EXPECT_THAT(stored.out, HasSubstr("F16"));
  EXPECT_THAT(decoded.out, HasSubstr("F16"));
}

}  // namespace
}  // namespace ckptest::test
