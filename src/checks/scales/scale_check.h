// Finds every scale of a subject, in blocks and in companions, and holds it to bounds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "checks/scales/scale_faults.h"
#include "ckptest/checkpoint.h"
#include "models/schemes/scale_conventions.h"
#include "tensor/pass.h"

namespace ckptest::detail {

// A tensor that has scales in its blocks, or else is a companion.
struct ScaleHolder {
  std::string name;
  Tensor tensor;
  std::optional<Companion> companion = {};
};

// Those that the entry is, or was decoded from by a view. Throws ArtifactError if its type is
// unknown, since it may then have scales.
std::vector<ScaleHolder> ScaleHoldersOf(const Checkpoint& checkpoint, const std::string& name,
                                        const Tensor& tensor);

struct FaultyScales {
  std::string name;
  ScaleFaults faults;
  bool behind_view = false;  // They are those of a tensor that a view had to decode.
};

struct ScaleFindings {
  std::size_t tensors = 0;  // That have scales, or are scales.
  std::int64_t scales = 0;  // That were held to the bounds. 0 if there was nothing to check.
  std::vector<FaultyScales> faulty;  // In name order.
};

// Reads only the tensors that hold scales. Throws ArtifactError for a tensor of unknown type, which
// may have some.
class ScaleChecker {
 public:
  ScaleChecker(const Checkpoint& checkpoint, const ScaleBounds& bounds);

  void Plan(const PassEntry& entry, Jobs& jobs);
  ScaleFindings Take() { return std::move(findings_); }

 private:
  void Plan(ScaleHolder holder, bool behind_view, Jobs& jobs);

  Checkpoint checkpoint_;
  ScaleBounds bounds_;
  bool only_companions_;
  ScaleFindings findings_;
};

// The quantised tensor that `tensor` is, or was decoded from by a view; else `tensor` itself.
// Throws ArtifactError if its type is unknown.
Tensor HolderOfBlocks(const Tensor& tensor);

}  // namespace ckptest::detail
