// The steps that several families share. Each undoes one thing that the converter did.
#pragma once

#include <cstddef>
#include <cstdint>

#include "models/layouts/rule.h"

namespace ckptest::detail {

// The step, applied to another part than the first.
Step OnPart(std::size_t part, const Step& step);

Step Transpose();  // Of a matrix, or of each in a stack.
Step Flatten();
Step AsMatrix();  // llama-quantize stores a matrix of one row as a vector.

Step MinusOne();         // The converter added 1 to a norm's weight.
Step LogOfNegated();     // It stored -exp(A_log).
Step UnsqueezeKernel();  // It stored a depthwise convolution as [channels, taps].

// The converter interleaved the two halves of each head's rows, for RoPE.
Step UnpermuteQueries();
Step UnpermuteKeys();

Step SplitInHalves();

// Takes q, k and v apart. Each query head has `query_parts` times the rows of a key head.
Step SplitQkv(std::int64_t query_parts = 1);

// These join two stacks: each matrix of the first with that of the second under it, or with their
// rows in turn.
Step JoinEachMatrix();
Step InterleaveEachMatrix();

// For writing steps: in each of `outer` equal runs of rows, a by b runs become b by a.
void SwapRuns(Workpiece& work, std::int64_t outer, std::int64_t a, std::int64_t b);

// The rows of each of that many heads. It refuses the tensor unless they are a multiple of `parts`.
std::int64_t RowsOfHead(const Workpiece& work, std::int64_t heads, std::int64_t parts = 1);

}  // namespace ckptest::detail
