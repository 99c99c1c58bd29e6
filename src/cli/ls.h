// ckptest ls
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "cli/command.h"
#include "measure/value_stats.h"

namespace ckptest::detail::cli {

struct LsOptions {
  Path path;
  bool stats = false;
  bool no_fold = false;
};

struct ListedTensor {
  std::string name;
  Tensor tensor;
  std::optional<ValueStats> stats = {};  // If they were asked for, and it can be read.
};

struct Listing {
  Checkpoint checkpoint;
  std::vector<ListedTensor> tensors;  // In natural order.
  // How many weights each quantisation scheme holds, or why they cannot be dequantised.
  std::map<std::string, std::int64_t> schemes = {};
  std::string scheme_problem = {};
};

Reply RunLs(const Settings& settings, const LsOptions& options);

}  // namespace ckptest::detail::cli
