// A stack whose name says experts is judged expert by expert.
#include <string>
#include <vector>

#include "ckptest/matchers.h"
#include "support/testing.h"
#include "support/weights.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// With expert 5 zeroed, which is a relerr of about 1/16 for the whole.
struct DeadExpert {
  DeadExpert(const std::string& name, Shape shape) {
    const Tensor stack = Gaussian(shape, 1);
    const std::int64_t each = stack.size() / shape[0];
    reference = Checkpoint({{name, stack}});
    actual = Checkpoint({{name, Spliced(stack, 5 * each, std::vector<double>(each, 0))}});
  }

  Checkpoint reference;
  Checkpoint actual;
};

TEST(Experts, AreJudgedAloneWhateverTheirSides) {
  for (const char* name : {"mlp.experts.down_proj", "blk.0.ffn_up_exps.weight", "MoE.wi",
                           "block_sparse_moe.w1", "mlp.switch_mlp.up_proj.weight"}) {
    for (const Shape& shape : std::vector<Shape>{{256, 16, 8}, {256, 1, 64}, {256, 4, 3, 3}}) {
      const DeadExpert pair(name, shape);
      EXPECT_THAT(Rejection(pair.actual, CheckpointNear(pair.reference, {.relerr = 0.1})),
                  AllOf(HasSubstr("1 of 256 experts fails: expert 5"),
                        HasSubstr("set .over = Over::kTensor")))
          << name;
      EXPECT_THAT(pair.actual,
                  CheckpointNear(pair.reference, {.relerr = 0.1, .over = Over::kTensor}));
    }
  }
}

TEST(Experts, HaveTheirBiasesJudgedAloneToo) {
  const DeadExpert pair("mlp.experts.down_proj_bias", {256, 32});
  EXPECT_THAT(pair.actual, Not(CheckpointNear(pair.reference, {.relerr = 0.1})));
}

TEST(Experts, AreNotConvolutionsOrOneExpertsMatrix) {
  for (const DeadExpert& pair :
       {DeadExpert("conv.weight", {256, 16, 8}), DeadExpert("amoeba.weight", {256, 16, 8}),
        DeadExpert("mlp.experts.3.up_proj.weight", {256, 32})}) {
    EXPECT_THAT(pair.actual, CheckpointNear(pair.reference, {.relerr = 0.1}));
  }
}

TEST(SpanAdvice, IsNotGivenIfTheWholeFailsToo) {
  const DeadExpert pair("experts", {256, 16, 8});
  EXPECT_THAT(Rejection(pair.actual, CheckpointNear(pair.reference, {.relerr = 0.01})),
              AllOf(HasSubstr("expert 5"), Not(HasSubstr("Over::kTensor"))));
}

}  // namespace
}  // namespace ckptest::test
