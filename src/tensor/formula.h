// Tensors that are computed from others, position by position:
//
//   const Tensor sum = Elementwise({a, b}, [](std::span<const double* const> in, auto out) {
//     std::transform(in[0], in[0] + out.size(), in[1], out.begin(), std::plus());
//   });
//
// Formulas of formulas are read as one program. In it each step is computed once and each operand
// is read once, however often they are used, so `w = w - 0.1 * w` in a loop takes linear time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "ckptest/tensor.h"
#include "io/byte_source.h"
#include "io/scratch_buffer.h"

namespace ckptest::detail {

// Computes out[i] from in[0][i], in[1][i] ... It is called on short runs, from many threads.
using ElementwiseFunction =
    std::function<void(std::span<const double* const> in, std::span<double> out)>;

// A lazy F64 tensor (C128, if the inputs are complex). Throws UsageError if their shapes differ.
Tensor Elementwise(std::vector<Tensor> inputs, ElementwiseFunction function);

// A tensor's values, with no shape. Equal operands of one size are the same values.
struct Operand {
  const ByteSource* bytes;
  DType dtype;

  Base base = bytes->base();

  bool operator==(const Operand& other) const { return base == other.base && dtype == other.dtype; }
  bool operator<(const Operand& other) const {
    return std::tie(base, dtype) < std::tie(other.base, other.dtype);
  }
};

// Throws ArtifactError if the tensor is unsupported. The result must not outlive it.
Operand OperandOf(const Tensor& tensor);

// The steps of a formula, in an order in which they can run. It must not outlive the formula.
class FormulaProgram {
 public:
  // Nothing, if the operand is not a formula.
  static std::optional<FormulaProgram> Of(Operand operand);

  // What it is computed from. They are distinct, and none is a formula.
  const std::vector<Operand>& leaves() const { return leaves_; }

  // Computes `out` from whole blocks of each leaf, of which the first `skipped` values are not
  // wanted. `scratch` is the calling thread's.
  void Run(std::span<const std::byte* const> leaf_bytes, std::int64_t skipped,
           std::span<double> out, ScratchBuffer& scratch) const;

  std::int64_t block_values() const { return block_values_; }  // Whole blocks of every leaf.

 private:
  struct Step {
    const ElementwiseFunction* function = nullptr;  // Null: it decodes a leaf.
    std::vector<std::size_t> inputs = {};           // Earlier steps, or the one leaf.
    std::size_t slot = 0;                           // Where in the scratch its run is kept.
  };

  explicit FormulaProgram(Operand formula);
  void AssignSlots();

  std::vector<Operand> leaves_;
  std::vector<Step> steps_;
  std::size_t slots_ = 0;
  std::int64_t block_values_ = 1;
};

}  // namespace ckptest::detail
