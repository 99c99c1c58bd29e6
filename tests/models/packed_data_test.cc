// No tolerance applies to packed data, and a comparison that needs dequantising says so.
#include <cstddef>
#include <span>
#include <string>
#include <utility>

#include "ckptest/layout.h"
#include "ckptest/matchers.h"
#include "models/scheme_files.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

Checkpoint WithLowestBitFlipped(const Checkpoint& model, const std::string& name) {
  const Tensor tensor = model.at(name);
  const detail::Bytes& stored = detail::BytesOf(tensor);
  std::string bytes = detail::ReadString(*stored, 0, stored->size());
  bytes[0] ^= 1;
  return model.With(
      name, Tensor::FromBytes(tensor.dtype(), tensor.shape(), std::as_bytes(std::span(bytes))));
}

TEST(PackedData, PassesOnlyIfItIsTheSame) {
  const std::pair<std::string, std::string> cases[] = {
      {"gptq-4", "qweight"},
      {"gptq-4", "qzeros"},
      {"gptq-4", "g_idx"},
      {"compressed-int4", "weight_packed"},
      {"compressed-int4", "weight_zero_point"},
      {"compressed-mxfp4", "weight_scale"},
      {"modelopt-nvfp4", "weight"},
      {"fp4-expert", "weight"},
      {"gpt-oss", "proj_blocks"},
      {"gpt-oss", "proj_scales"},
      {"mlx-3", "weight"},
      {"mlx-mxfp4", "scales"},
      {"bnb-nf4-as-bf16", "weight"},
      {"bnb-fp4-nested", "weight.absmax"},
  };
  const auto advises = AllOf(HasSubstr("packed data differs"), HasSubstr("use Dequantized("));
  for (const auto& [scheme, leaf] : cases) {
    const std::string name = "model.up." + leaf;
    SCOPED_TRACE(scheme + ' ' + name);
    const Checkpoint model = Quantised(scheme);
    const Checkpoint changed = WithLowestBitFlipped(model, name);
    for (const Over over : {Over::kTensor, Over::kAll}) {
      const Tolerance loose = {.relerr = 0.5, .over = over};
      EXPECT_THAT(model, AllOf(CheckpointNear(model, loose), NearLock(Lock::Of(model), loose)));
      EXPECT_THAT(Rejection(changed, CheckpointNear(model, loose)),
                  AllOf(advises, HasSubstr(name)));
      EXPECT_THAT(Rejection(changed, NearLock(Lock::Of(model), loose)),
                  AllOf(advises, HasSubstr(name)));
    }
    EXPECT_THAT(Rejection(changed.at(name), TensorNear(model.at(name), {.relerr = 0.5})), advises);
  }
}

TEST(PackedData, DoesNotSwampAPool) {
  const Checkpoint model = Quantised("gptq-4");
  EXPECT_THAT(model.With("model.norm.weight", 2 * model.at("model.norm.weight")),
              Not(CheckpointNear(model, {.relerr = 0.01, .over = Over::kAll})));
}

TEST(PackedData, IsNotFp8OrInt8OrAScale) {
  for (const char* scheme : {"fp8-blocks", "compressed-int8", "bnb-int8"}) {
    const Checkpoint model = Quantised(scheme);
    EXPECT_THAT(WithLowestBitFlipped(model, "model.up.weight"),
                CheckpointNear(model, {.relerr = 0.1}));
  }
  EXPECT_THAT(WithLowestBitFlipped(Quantised("awq"), "model.up.scales"),
              CheckpointNear(Quantised("awq"), {.relerr = 0.01}));
}

TEST(OneSidedScheme, IsToldToDequantise) {
  const auto advises = HasSubstr("one side has the tensors of a quantisation scheme");
  for (const char* scheme : {"fp8-blocks", "gptq-4", "bnb-nf4", "mlx-3"}) {
    const Checkpoint model = Quantised(scheme);
    const Checkpoint source = ExpectedOf(scheme);
    EXPECT_THAT(Rejection(model, CheckpointNear(source, {.relerr = 0.1})), advises);
    EXPECT_THAT(Rejection(source, CheckpointNear(model, {.relerr = 0.1})), advises);
    EXPECT_THAT(Rejection(model, NearLock(Lock::Of(source), {.relerr = 0.1})), advises);
    EXPECT_THAT(Dequantized(model), NearLock(Lock::Of(source), {.relerr = 0.1}));
  }
}

TEST(OneSidedScheme, IsSeenBehindASelectionAndInALock) {
  const Checkpoint model = Quantised("fp8-blocks");
  const Checkpoint source = ExpectedOf("fp8-blocks");
  EXPECT_THAT(Rejection(model.SharedWith(source), CheckpointNear(source, {.relerr = 0.1})),
              HasSubstr("use Dequantized("));
  EXPECT_THAT(Rejection(source, NearLock(Lock::Of(model), {.relerr = 0.1})),
              HasSubstr("the lock has the tensors of a quantisation scheme"));
}

TEST(OneSidedScheme, IsNotOneLostScale) {
  const Checkpoint one = Quantised("fp8-blocks");
  const Checkpoint two =
      one.With("model.down.weight", one.at("model.up.weight"))
          .With("model.down.weight_scale_inv", one.at("model.up.weight_scale_inv"));
  EXPECT_THAT(Rejection(two.Except("*.down.weight_scale_inv"), IdenticalTo(two)),
              Not(HasSubstr("Dequantized")));
}

}  // namespace
}  // namespace ckptest::test
