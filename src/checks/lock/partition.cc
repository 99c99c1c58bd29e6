#include "checks/lock/partition.h"

#include <algorithm>
#include <numeric>
#include <ostream>
#include <span>
#include <sstream>
#include <utility>

#include "checks/lock/lock_data.h"
#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "tensor/name_views.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

// An empty or unsupported tensor still counts for something, so that such tensors spread too.
double PartitionWeight(DType dtype, const Shape& shape) {
  const std::int64_t bytes = dtype == DType::kUnknown ? 0 : StorageBytes(dtype, shape).value_or(0);
  return static_cast<double>(std::max<std::int64_t>(bytes, 1));
}

// The index of each part's first tensor. A part ends where it is nearest to an even share of what
// is left, so that the parts after an oversized tensor are even again.
std::vector<std::size_t> PartStarts(std::span<const double> weights, std::size_t count) {
  std::vector<std::size_t> starts;
  double left = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::size_t next = 0;
  for (std::size_t parts_left = count; parts_left > 0; --parts_left) {
    starts.push_back(next);
    const double share = left / static_cast<double>(parts_left);
    double taken = weights[next++];
    while (weights.size() - next >= parts_left && taken + weights[next] / 2 <= share) {
      taken += weights[next++];
    }
    left -= taken;
  }
  return starts;
}

Picks PickInPart(const Part& part, SortedNames names, std::string_view what) {
  Picks picks;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (part.contains(names[i])) picks.push_back({i, names[i]});
  }
  if (picks.empty()) {
    std::ostringstream message;
    message << what << " has no tensor in " << part << ": they are all missing, or named otherwise";
    throw UsageError(message.str());
  }
  return picks;
}

}  // namespace

struct PartAccess {
  static std::vector<Part> Cut(SortedNames names, std::span<const double> weights, int count) {
    if (count < 1 || count > std::ssize(names)) {
      throw UsageError(Cat("Partition cannot make ", Count(count, "part"), " of ",
                           Count(std::ssize(names), "tensor"), ": each part needs a tensor"));
    }
    const std::vector<std::size_t> starts = PartStarts(weights, count);
    std::vector<Part> parts(count, Part());
    for (int i = 0; i < count; ++i) {
      parts[i].index_ = i;
      parts[i].count_ = count;
      if (i > 0) parts[i - 1].end_ = parts[i].begin_ = names[starts[i]];
    }
    return parts;
  }
};

std::vector<double> PartitionWeights(const Checkpoint& checkpoint) {
  std::vector<double> weights;
  for (const CheckpointEntry& entry : DataOf(checkpoint).entries) {
    const Tensor tensor = entry.Resolve();
    weights.push_back(PartitionWeight(tensor.dtype(), tensor.shape()));
  }
  return weights;
}

std::vector<double> PartitionWeights(const Lock& lock) {
  std::vector<double> weights;
  for (const auto& tensor : DataOf(lock).tensors) {
    weights.push_back(PartitionWeight(tensor->dtype, tensor->shape));
  }
  return weights;
}

std::vector<Part> PartitionByWeight(const std::map<std::string, double>& weights, int count) {
  std::vector<std::string> names;
  std::vector<double> in_order;
  for (const auto& [name, weight] : weights) {
    names.push_back(name);
    in_order.push_back(std::max(weight, 1.0));
  }
  return PartAccess::Cut(names, in_order, count);
}

}  // namespace detail

bool Part::contains(std::string_view name) const {
  return name >= begin_ && (!end_ || name < *end_);
}

Checkpoint Part::Of(const Checkpoint& checkpoint) const {
  const detail::CheckpointData& whole = detail::DataOf(checkpoint);
  detail::CheckpointData part = {{}, whole.artifacts};
  for (const detail::Pick& pick : detail::PickInPart(*this, checkpoint.names(), "the checkpoint")) {
    part.entries.push_back(whole.entries[pick.index]);
  }
  return detail::MakeCheckpoint(std::move(part));
}

Lock Part::Of(const Lock& lock) const {
  return detail::ViewOf(lock, detail::PickInPart(*this, lock.names(), "the lock"));
}

std::ostream& operator<<(std::ostream& out, const Part& part) {
  using detail::Cat, detail::Quoted;
  return out << Cat("part ", part.index_, " of 0..", part.count_ - 1, " (",
                    part.count_ == 1 ? "all names" : "names",
                    part.index_ > 0 ? " from " + Quoted(part.begin_) : "",
                    part.end_ ? " before " + Quoted(*part.end_) : "", ")");
}

std::vector<Part> Partition(const Checkpoint& reference, int count) {
  return detail::PartAccess::Cut(reference.names(), detail::PartitionWeights(reference), count);
}

std::vector<Part> Partition(const Lock& reference, int count) {
  return detail::PartAccess::Cut(reference.names(), detail::PartitionWeights(reference), count);
}

}  // namespace ckptest
