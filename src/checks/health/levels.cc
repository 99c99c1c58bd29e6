#include "checks/health/levels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <span>

#include "dtypes/dtype_table.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kLevelSampleValues = 32;
constexpr std::int64_t kLevelSamplesPerExpert = 15;
constexpr std::int64_t kLevelSamplesPerStack = 4096;  // Unless it has more experts than this.

float PeakOfSample(DType encoding, const std::byte* bytes, std::int64_t count) {
  std::array<double, kMaxBlockValues> buffer;
  const std::span<double> values = std::span(buffer).first(count);
  Decode(encoding, bytes, values);
  double peak = 0;
  for (const double value : values) {
    if (std::isfinite(value)) peak = std::max(peak, std::abs(value));
  }
  return static_cast<float>(std::min<double>(peak, std::numeric_limits<float>::max()));
}

}  // namespace

LevelSampler::LevelSampler(DType encoding, std::int64_t values, std::int64_t experts)
    : encoding_(encoding),
      experts_(experts),
      expert_values_(values / experts),
      width_(std::min(expert_values_,
                      std::max<std::int64_t>(kLevelSampleValues, Info(encoding).block_values))),
      per_expert_(std::clamp<std::int64_t>(
          std::min(expert_values_ / width_, kLevelSamplesPerStack / experts), 1,
          kLevelSamplesPerExpert)) {}

// A sample that two chunks share comes in two parts.
void LevelSampler::Add(Sample sample) {
  if (samples_.empty() || samples_.back().number != sample.number) {
    samples_.push_back(sample);
  } else {
    samples_.back().peak = std::max(samples_.back().peak, sample.peak);
  }
}

void LevelSampler::Absorb(const Chunk& chunk) {
  const DTypeInfo& info = Info(encoding_);
  const std::int64_t stride = expert_values_ / width_ / per_expert_ * width_;
  const std::int64_t chunk_end = chunk.first + chunk.count;
  for (std::int64_t expert = chunk.first / expert_values_; expert * expert_values_ < chunk_end;
       ++expert) {
    for (std::int64_t i = 0; i < per_expert_; ++i) {
      const std::int64_t start = expert * expert_values_ + i * stride;
      const std::int64_t first = std::max(start, chunk.first);
      const std::int64_t count = std::min(start + width_, chunk_end) - first;
      if (count <= 0) continue;
      const std::byte* bytes = chunk.bytes[0].data() + info.BytesOf(first - chunk.first);
      const float peak = PeakOfSample(encoding_, bytes, count);
      if (peak > 0) Add({static_cast<std::int32_t>(expert * per_expert_ + i), peak});
    }
  }
}

void LevelSampler::Merge(const LevelSampler& later) {
  for (const Sample& sample : later.samples_) Add(sample);
}

std::vector<float> LevelSampler::TypicalPeaks() const {
  std::vector<float> typical(experts_);
  std::vector<float> peaks;
  for (auto sample = samples_.begin(); sample != samples_.end();) {
    const std::int64_t expert = sample->number / per_expert_;
    peaks.clear();
    for (; sample != samples_.end() && sample->number / per_expert_ == expert; ++sample) {
      peaks.push_back(sample->peak);
    }
    std::ranges::sort(peaks);
    typical[expert] = peaks[peaks.size() / 2];
  }
  return typical;
}

}  // namespace ckptest::detail
