// The command's --hf-layout.
#include <cmath>
#include <string>

#include "command_fixture.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

class HfLayout : public CommandTest {};

TEST_F(HfLayout, StillChecksTheTablesThatItLeavesOut) {
  const Path llama = DataPath("quants/llama/Q8_0.gguf");
  const Tensor table = Checkpoint::Open(llama).at("rope_freqs.weight");
  const auto write = [&](float factor) {
    dir_.Write("model.gguf", ReadFile(llama).replace(*detail::DataOf(table).origin->offset, 4,
                                                     Floats("", {1}, {factor}).bytes));
  };
  write(1e30F);
  EXPECT_EQ(Run({"check", "model.gguf", "--hf-layout"}).code, 0);
  write(NAN);
  const Finished broken = Run({"check", "model.gguf", "--hf-layout"});
  EXPECT_EQ(broken.code, 1);
  EXPECT_THAT(broken.out, ::testing::HasSubstr("rope_freqs.weight"));
  EXPECT_EQ(Run({"check", "model.gguf", "--hf-layout", "--except", "rope_*"}).code, 0);
}

}  // namespace
}  // namespace ckptest::test
