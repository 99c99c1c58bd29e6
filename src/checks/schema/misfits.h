// How a checkpoint fails to fit what is to load it, be that a schema or a libtorch module, and the
// fix where there is one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checks/schema/renames.h"
#include "text/findings.h"

namespace ckptest::detail {

inline constexpr std::int64_t kAnyExtent = -1;

// Each list of names is sorted.
struct Fit {
  std::string_view target;  // "module" or "schema".
  std::vector<NamedShape> shared = {};
  std::vector<NamedShape> missing = {};
  std::vector<NamedShape> forgone = {};  // Absent and optional. They help to find a fix.
  std::vector<NamedShape> unexpected = {};
  std::vector<std::string> unexpected_plain = {};  // Entries that are not tensors.
  std::vector<Finding> misfits = {};               // Names on both sides that do not load.

  bool succeeds() const {
    return missing.empty() && unexpected.empty() && unexpected_plain.empty() && misfits.empty();
  }
};

bool HasExtents(const Shape& stored, const Shape& wanted);

// Why the tensor is no dense one of that shape. Throws ArtifactError if it cannot be read.
std::optional<std::string> FormMisfit(const Tensor& tensor, const Shape& wanted,
                                      std::string_view target);

// Of one that does not succeed: "where 1 name is missing and 2 tensors do not fit", and the lines
// under it. `hints` are Lines to follow those on names.
std::string ExplainFit(const Fit& fit, std::string_view hints = {});

}  // namespace ckptest::detail
