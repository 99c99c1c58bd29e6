// Python's load_state_dict(strict=True) for libtorch, from any format that ckptest reads.
// Target: ckptest::torch, from find_package(ckptest COMPONENTS torch).
//
//   const auto weights = Checkpoint::Open("weights.pt").Under("model.");
//   Net net;
//   ASSERT_THAT(weights, LoadsStrictly(net));
//   LoadStateDict(net, weights);
//   EXPECT_THAT(FromTorch(net.forward(input)), AllFinite());
//
// For a module holder such as torch::nn::Linear, pass `*holder`. This header includes none of
// libtorch's, which are slow to compile and define macros.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/matchers/types.h"
#include "ckptest/options.h"

namespace at {
class Tensor;
}  // namespace at
namespace torch::nn {
class Module;
}  // namespace torch::nn
namespace torch::jit {
struct Module;
}  // namespace torch::jit

namespace ckptest {

struct LoadOptions {
  NameTheFields _ = {};
  bool exact_dtypes = false;  // Otherwise values are converted, as in Python.
  bool accept_tied = false;   // A name may be absent if the module ties it to one that is present.
  // Globs for names to leave out on both sides, such as buffers that Python marks non-persistent.
  std::vector<std::string> ignore = {};
};

// Gives Python's strict verdict on names and shapes. Unlike Python it also rejects a load that
// destroys values: a fraction into an integer, complex into real, overflow, unscaled FP8, or tied
// names that disagree. It reads every tensor and changes nothing. The matcher keeps the names,
// shapes and dtypes that the module has now, and no reference to the module.
CheckpointMatcher LoadsStrictly(const torch::nn::Module& module, LoadOptions options = {});
CheckpointMatcher LoadsStrictly(const torch::jit::Module& module, LoadOptions options = {});

// Copies the checkpoint into the module, a tensor at a time. If LoadsStrictly would fail, it throws
// ArtifactError with the same explanation, and the module is untouched.
void LoadStateDict(torch::nn::Module& module, const Checkpoint& checkpoint,
                   LoadOptions options = {});
void LoadStateDict(torch::jit::Module& module, const Checkpoint& checkpoint,
                   LoadOptions options = {});

// A copy of the parameters and buffers as they are now. A tied tensor appears under each name.
Checkpoint StateDict(const torch::nn::Module& module);
Checkpoint StateDict(const torch::jit::Module& module);

// The elements of the parameters. Buffers do not count, and a tied tensor counts once.
std::int64_t CountParameters(const torch::nn::Module& module);
std::int64_t CountParameters(const torch::jit::Module& module);

// A copy of a dense tensor on any device, with any strides. Throws UsageError for other kinds.
Tensor FromTorch(const at::Tensor& tensor);

// A copy on the CPU. A dtype that this libtorch lacks becomes int64 if it is an integer, and
// otherwise float32: quantised blocks are decoded.
at::Tensor ToTorch(const Tensor& tensor);

}  // namespace ckptest
