#include "diagnosis/run_edges.h"

#include <algorithm>

namespace ckptest::detail {
namespace {

constexpr std::int64_t kEdgeWindow = 16;

// One side of the anchor. Distances count outwards from it.
struct RunSide {
  PairSampler& sampler;
  const DamageScore& score;
  std::int64_t anchor;
  int direction;
  std::int64_t room;  // The distance to the tensor's end.

  // The scores at distances in (from, to], as far as they are within reach.
  std::vector<double> Scores(std::int64_t from, std::int64_t to) const {
    Positions positions;
    for (std::int64_t distance = from + 1; distance <= std::min(to, room); ++distance) {
      if (!sampler.Reaches(anchor + direction * distance)) break;
      positions.push_back(anchor + direction * distance);
    }
    const Sample sample = sampler.At(positions);
    std::vector<double> scores(sample.size());
    std::ranges::transform(sample.actual, sample.reference, scores.begin(), score);
    return scores;
  }

  bool DamagedUpTo(std::int64_t distance) const {
    double total = 0;
    for (const double each : Scores(distance - kEdgeWindow, distance)) total += each;
    return distance <= room && total > 0;
  }

  // Doubles its step while it lands on damage, and then halves it.
  std::int64_t RoughEdge() const {
    std::int64_t edge = 0;
    bool growing = true;
    for (std::int64_t step = kEdgeWindow; step >= kEdgeWindow;
         step = growing ? step * 2 : step / 2) {
      if (DamagedUpTo(edge + step)) {
        edge += step;
      } else {
        growing = false;
      }
    }
    return edge;
  }

  std::int64_t PeakAfter(std::int64_t from, std::int64_t count) const {
    std::int64_t peak = from;
    double since_peak = 0;
    for (const double each : Scores(from, from + count)) {
      ++from;
      since_peak += each;
      if (since_peak <= 0) continue;
      peak = from;
      since_peak = 0;
    }
    return peak;
  }

  std::int64_t Edge(std::int64_t gap) const {
    constexpr int kMostBridges = 32;
    std::int64_t edge = std::max<std::int64_t>(0, RoughEdge() - kEdgeWindow);
    for (int bridges = 0; bridges < kMostBridges; ++bridges) {
      const std::int64_t peak = PeakAfter(edge, 2 * kEdgeWindow + gap);
      if (peak == edge) break;
      edge = peak;
    }
    return edge;
  }
};

}  // namespace

Stretch GrowRun(PairSampler& sampler, std::int64_t size, std::int64_t anchor, std::int64_t gap,
                const DamageScore& score) {
  const RunSide before = {sampler, score, anchor, -1, anchor};
  const RunSide after = {sampler, score, anchor, 1, size - 1 - anchor};
  return {anchor - before.Edge(gap), anchor + after.Edge(gap) + 1};
}

}  // namespace ckptest::detail
