// Names the likely cause of a difference. Failed comparisons print it by themselves; to assert it:
//
//   EXPECT_EQ(Diagnose(converted, source, "q_proj.weight").cause, Cause::kRopePermuted);
#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

#include "ckptest/checkpoint.h"

namespace ckptest {

enum class Cause {
  kUnknown,
  kTransposed,     // Whether or not the shape shows it.
  kRopePermuted,   // Each head's rows in halves against interleaved pairs.
  kRowsRegrouped,  // Blocks of rows, experts, or the parts of a fused matrix in another order.
  kSwapped,        // The values of another tensor.
  kScaled,
  kShifted,
  kNarrowed,       // Rounded through BF16 or F16.
  kReinterpreted,  // The bits of one type read as another.
  kZeroed,         // Wholly, or in one run.
  kLocalDamage,    // One run of garbage.
  kClamped,        // Cut off at the ends of a type's range.
};

// "unknown", "transposed", "rope-permuted", "local-damage", ...
std::string_view Name(Cause cause);
std::ostream& operator<<(std::ostream& out, Cause cause);

struct Diagnosis {
  Cause cause = Cause::kUnknown;
  std::string detail;  // What happened, and the error that remains once it is undone.
};

// States a cause only if undoing it removes most of the error and leaves cos at 0.9 or more. Of
// several, it states the one that leaves the least error. Noise, training and quantisation give
// kUnknown with no detail, and so do equal tensors. Throws UsageError unless both checkpoints have
// `name`.
Diagnosis Diagnose(const Checkpoint& actual, const Checkpoint& reference, std::string_view name);

}  // namespace ckptest
