// Partition, for things that are not quite the tensors of one checkpoint.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ckptest/partition.h"

namespace ckptest::detail {

// Throws UsageError unless `count` is between 1 and the number of names.
std::vector<Part> PartitionByWeight(const std::map<std::string, double>& weights, int count);

}  // namespace ckptest::detail
