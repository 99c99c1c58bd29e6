// Partition, for things that are not quite the tensors of one checkpoint.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ckptest/partition.h"

namespace ckptest::detail {

// What each tensor counts for in Partition, in the order of names().
std::vector<double> PartitionWeights(const Checkpoint& checkpoint);
std::vector<double> PartitionWeights(const Lock& lock);

// Throws UsageError unless `count` is between 1 and the number of names.
std::vector<Part> PartitionByWeight(const std::map<std::string, double>& weights, int count);

}  // namespace ckptest::detail
