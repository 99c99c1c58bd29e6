// The walk follows PyTorch's rules, and so leaves parts of a pickle out. The sweep follows every
// reference, once, whatever it means, so that no tensor can lie where neither of them looks.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "formats/pytorch/walk.h"

namespace ckptest::detail {

enum class SweptKind {
  kTensor,
  kSavedBytes,  // A byte string that starts as a pickle or a zip does.
  kArrayBytes,  // One that lies beside a NumPy dtype, or starts as a .npy file does.
};

using SweepVisitor = std::function<void(SweptKind, const std::string& name, pickle::Value)>;

// Shows `visit` whatever holds values and is not among the `listed` tensors. Each is named by the
// shortest way to it, or "unattached.N..." if the saved object does not lead to it.
void SweepSavedObject(const SavedObject& saved, const RootNames& names,
                      std::span<const pickle::Value> listed, WalkBudget& budget,
                      const SweepVisitor& visit);

}  // namespace ckptest::detail
