#include "checks/health/dead_scales.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tensor/pieces.h"

namespace ckptest::detail {
namespace {

constexpr double kLeastNormalHalf = 0x1p-14;

// A stack of fused gate and up projections has two scales for each expert, one for each matrix.
bool HasScalePerFusedMatrix(const Tensor& scales, std::int64_t experts) {
  return experts > 1 && scales.shape() == Shape{experts, 2};
}

}  // namespace

DeadScaleFinder::DeadScaleFinder(const Tensor& scales, DType encoding, std::int64_t experts)
    : encoding_(encoding),
      experts_(experts),
      expert_scales_(scales.size() / experts),
      group_scales_(HasScalePerFusedMatrix(scales, experts) ? 1 : expert_scales_),
      // The channels of a sound weight may all have scales that are subnormal in F16.
      least_alive_(encoding == DType::kF16 && group_scales_ == 1
                       ? kLeastNormalHalf
                       : std::numeric_limits<float>::min()) {}

void DeadScaleFinder::Add(Group group) {
  if (groups_.empty() || groups_.back().number != group.number) {
    groups_.push_back(group);
  } else {
    groups_.back().largest = std::max(groups_.back().largest, group.largest);
  }
}

void DeadScaleFinder::Absorb(const Chunk& chunk) {
  // The first scale of a group nearly always settles it, so few are decoded.
  constexpr std::int64_t kScalesAtOnce = 32;
  PieceDecoder<double> decoder(encoding_, chunk.bytes[0]);
  const std::int64_t chunk_end = chunk.first + chunk.count;
  for (std::int64_t at = chunk.first; at < chunk_end;) {
    Group group = {at / group_scales_, 0};
    const std::int64_t end = std::min((group.number + 1) * group_scales_, chunk_end);
    for (; at < end && group.largest < least_alive_; at += kScalesAtOnce) {
      for (const double scale : decoder.At(at - chunk.first, std::min(kScalesAtOnce, end - at))) {
        // NaN has a rule of its own.
        group.largest = std::max(group.largest, std::isnan(scale) ? 1 : std::abs(scale));
      }
    }
    Add(group);
    at = end;
  }
}

void DeadScaleFinder::Merge(const DeadScaleFinder& later) {
  for (const Group& group : later.groups_) Add(group);
}

std::optional<DeadScales> DeadScaleFinder::Find() const {
  std::optional<DeadScales> dead;
  for (const Group& group : groups_) {
    if (group.largest >= least_alive_) continue;
    if (!dead) dead = DeadScales{{}, group_scales_ == 1, group.largest};
    const std::int64_t expert = group.number * group_scales_ / expert_scales_;
    if (experts_ > 1 && (dead->experts.empty() || dead->experts.back() != expert)) {
      dead->experts.push_back(expert);
    }
  }
  return dead;
}

}  // namespace ckptest::detail
