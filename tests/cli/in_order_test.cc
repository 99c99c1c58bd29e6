// diff --in-order
#include <cmath>
#include <nlohmann/json.hpp>

#include "command_fixture.h"

namespace ckptest::test {
namespace {

using namespace ::testing;

using InOrder = CommandTest;

TEST_F(InOrder, LeadsWithTheFirstTensorThatDivergesInEveryOutput) {
  ckptest::WriteSafetensors(Checkpoint::Open(DataPath("traces/ports.pt")).Under("eps."),
                            dir_ / "port.safetensors");
  Arguments call = {"diff",
                    DataPath("traces/golden"),
                    "port.safetensors",
                    "--in-order",
                    "--relerr",
                    "1e-5",
                    "--report",
                    "r.tsv",
                    "--html",
                    "r.html"};
  const Finished text = Run(call);
  EXPECT_EQ(text.code, 1);
  EXPECT_THAT(text.out, AllOf(HasSubstr("last good: layers.6"),
                              HasSubstr("layers.7 is the first to diverge")));
  EXPECT_THAT(Contents("r.tsv"), ContainsRegex("layers.2\n.*layers.7\n.*layers.10\n"));
  EXPECT_THAT(Contents("r.html"), HasSubstr("first bad: layers.7"));
  call.emplace_back("--json");
  const nlohmann::json order = nlohmann::json::parse(Run(call).out).at("in_order");
  EXPECT_EQ(order.at("first_bad"), "layers.7");
  EXPECT_EQ(order.at("last_good"), "layers.6");
  EXPECT_EQ(order.at("order").back(), "layers.11");
  EXPECT_THAT(Run({"diff", DataPath("traces/golden"), "port.safetensors", "--in-order"}).out,
              HasSubstr("first bad: layers.7"));
}

TEST_F(InOrder, MatchesMasks) {
  WriteModel("a.gguf", {Floats("scores", {2}, {1, -HUGE_VALF})});
  WriteModel("b.gguf", {Floats("scores", {2}, {1.001F, -HUGE_VALF})});
  EXPECT_EQ(Run({"diff", "a.gguf", "b.gguf", "--relerr", "0.01"}).code, 1);
  EXPECT_EQ(Run({"diff", "a.gguf", "b.gguf", "--relerr", "0.01", "--in-order"}).code, 0);
  EXPECT_EQ(Run({"diff", "a.gguf", "b.gguf", "--relerr", "1e-4", "--in-order"}).code, 1);
}

}  // namespace
}  // namespace ckptest::test
