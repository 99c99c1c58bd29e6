#include "ckptest/matchers/mutations.h"

#include "ckptest/matchers.h"
#include "io/file.h"
#include "support/diagnosing.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::Not;

const Mutation<int> kNegate = {"negate", [](int value) { return -value; }};
const Mutation<int> kDouble = {"double", [](int value) { return 2 * value; }};
const Mutation<int> kHalve = {"halve", [](int value) { return value / 2; },
                              [](int value) { return value % 2 == 0; }};

std::string FailureOf(const ::testing::AssertionResult& result) {
  EXPECT_FALSE(result);
  return result.message();
}

Checkpoint SmallModel(DType dtype) {
  return Checkpoint({{"k.weight", Gaussian({32, 64}, 1, dtype)},
                     {"norm.weight", Gaussian({64}, 2, dtype)},
                     {"v.weight", Gaussian({32, 64}, 3, dtype)}});
}

std::vector<std::string> FaultsThatDoNotFit(const Checkpoint& good) {
  std::vector<std::string> names;
  for (const Mutation<Checkpoint>& fault : CommonFaults()) {
    if (!fault.fits(good)) names.push_back(fault.name);
  }
  return names;
}

TEST(RejectsMutations, HoldsIfEveryMutantIsRejected) {
  const ::testing::AssertionResult result = RejectsMutations(3, Gt(0), {kNegate, kHalve});
  EXPECT_TRUE(result);
  EXPECT_THAT(result.message(), HasSubstr("not tried, as it does not fit: halve"));
  EXPECT_TRUE(RejectsMutations(3, Gt(0), {{"zero", [](int) { return 0; }}}));
}

TEST(RejectsMutations, NamesEachSurvivor) {
  const std::string message = FailureOf(RejectsMutations(4, Gt(0), {kNegate, kDouble, kHalve}));
  EXPECT_THAT(message,
              AllOf(HasSubstr("rejects 1 of 3 mutations"), HasSubstr("let through: double"),
                    HasSubstr("let through: halve"), Not(HasSubstr("negate"))));
}

TEST(RejectsMutations, FailsIfNothingWasTried) {
  EXPECT_THAT(FailureOf(RejectsMutations(3, Gt(0), {kHalve})), HasSubstr("no mutation was tried"));
  EXPECT_THAT(FailureOf(RejectsMutations(3, Gt(0), {})), HasSubstr("no mutation was tried"));
}

TEST(RejectsMutations, FailsIfTheSoundValueIsRejected) {
  EXPECT_EQ(FailureOf(RejectsMutations(3, Gt(5), {kNegate})),
            "the contract rejects the sound value, so no mutation was tried\n  expected: is > 5");
}

TEST(RejectsMutations, TellsAThrowingContractFromAThrowingMutation) {
  const auto contract = ::testing::Truly([](int value) {
    if (value < 0) throw ArtifactError("cannot be read");
    return true;
  });
  EXPECT_TRUE(RejectsMutations(3, contract, {kNegate}));
  const Mutation<int> broken = {"broken", [](int) -> int { throw UsageError("no such tensor"); }};
  EXPECT_THAT(FailureOf(RejectsMutations(3, contract, {kNegate, broken})),
              HasSubstr("could not be applied: broken (no such tensor)"));
  EXPECT_THROW((void)RejectsMutations(-3, contract, {kNegate}), ArtifactError);
}

TEST(RejectsMutations, TakesNoFailedReadForARejection) {
  const Mutation<Checkpoint> unreadable = {
      "time out", [](const Checkpoint& model) {
        return model.Map([](double) -> double { throw IoError("timed out"); });
      }};
  const Checkpoint good = SmallModel(DType::kF32);
  EXPECT_THROW((void)RejectsMutations(good, AllFinite(), {unreadable}), IoError);
}

TEST(CommonFaults, ExposeAWeakContract) {
  EXPECT_THAT(FailureOf(RejectsMutations(SmallModel(DType::kF32), AllFinite(), CommonFaults())),
              AllOf(HasSubstr("rejects 1 of 13"), HasSubstr("drop a tensor (v.weight)"),
                    HasSubstr("swap two tensors (k.weight, v.weight)"), Not(HasSubstr("NaN"))));
}

TEST(CommonFaults, AllFitFloatWeights) {
  for (const DType dtype : {DType::kF64, DType::kF32, DType::kF16, DType::kBF16}) {
    EXPECT_THAT(FaultsThatDoNotFit(SmallModel(dtype)), ::testing::IsEmpty()) << dtype;
  }
}

TEST(CommonFaults, ChangeValuesAndKeepTypesOrDoNotFit) {
  const std::vector<Checkpoint> subjects = {
      SmallModel(DType::kBF16),
      SmallModel(DType::kF8_E4M3FNUZ),
      SmallModel(DType::kF32).MapTensors([](const auto&, const Tensor& t) { return AsQ4_0(t); }),
      SmallModel(DType::kF32).Map([](double) { return 0; }),
      Checkpoint({{"ids*", Tensor::From({2, 3}, std::vector{1, 2, 3, 4, 5, 6})}}),
      Checkpoint({{"mask", Tensor::From({3}, std::vector{true, true, false})}}),
      Checkpoint({{"step", Tensor({}, {7})}, {"empty", Tensor({0, 4}, {})}})};
  for (const Checkpoint& good : subjects) {
    EXPECT_TRUE(RejectsMutations(good, CheckpointNear(good, {.max_abs = 0}), CommonFaults()));
    for (const Mutation<Checkpoint>& fault : CommonFaults()) {
      if (!fault.fits(good)) {
        EXPECT_THAT([&] { fault.apply(good); }, ThrowsWith<UsageError>(fault.name));
        continue;
      }
      const Checkpoint mutant = fault.apply(good);
      for (const std::string& name : good.names()) {
        if (!mutant.contains(name)) continue;
        EXPECT_THAT(mutant.at(name),
                    AllOf(HasDType(good.at(name).dtype()), HasShape(good.at(name).shape())))
            << fault.name;
      }
    }
  }
}

TEST(CommonFaults, ReachQuantisedBlocks) {
  const Checkpoint good(
      {{"a", AsQ4_0(Gaussian({32, 64}, 1))}, {"b", AsQ4_0(Gaussian({32, 64}, 2))}});
  EXPECT_THAT(FaultsThatDoNotFit(good),
              ::testing::ElementsAre(HasSubstr("scale"), HasSubstr("shift"), HasSubstr("narrow")));
}

TEST(CommonFaults, RenameAPartOfAQuantisedWeightForGood) {
  const Checkpoint good = Checkpoint::Open(DataPath("rounding/gptq"));
  const Mutation<Checkpoint> rename = CommonFaults()[1];
  ASSERT_EQ(rename.name, "rename a tensor");
  const Checkpoint source = Checkpoint::Open(DataPath("rounding/source"));
  for (const std::string part : {"packed", "scale", "zero_point"}) {
    const std::string name = "model.layers.0.mlp.up_proj.weight_" + part;
    // Offered one tensor, the fault has no other to choose.
    const Tensor renamed = rename.apply(good.Select(name)).at(name + "_old");
    const auto put_back = [&](const Checkpoint& whole) {
      return whole.Except(name).With(name + "_old", renamed);
    };
    EXPECT_TRUE(RejectsMutations(good, IsFaithfulTo(source), {{name, put_back}}));
  }
  EXPECT_THAT(rename.apply(good), IsIntact());
}

TEST(CommonFaults, ReadLittleAndCopyNothing) {
  const TempDir dir;
  const std::string file = SafetensorsOf(Checkpoint({{"w", Gaussian({1024, 512}, 1)}}));
  const Checkpoint good = Checkpoint::Open(dir.Write("model.safetensors", file));
  for (const Mutation<Checkpoint>& fault : CommonFaults()) {
    const std::int64_t before = detail::FileBytesRead();
    if (fault.fits(good)) fault.apply(good);
    EXPECT_LT(detail::FileBytesRead() - before, std::ssize(file) / 4) << fault.name;
  }
}

}  // namespace
}  // namespace ckptest::test
