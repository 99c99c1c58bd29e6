#include "checks/scales/scale_tally.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <map>
#include <optional>

#include "checks/scales/scale_check.h"
#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "tensor/pass.h"
#include "tensor/scan.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kScaleSampleCount = 5;

void GatherPatterns(const ScaleField& field, int index, const std::byte* blocks, std::size_t stride,
                    std::span<std::uint32_t> patterns) {
  // Nearly all scales are f16, and choosing the encoding for each would cost more than loading it.
  if (field.encoding == ScaleEncoding::kF16) {
    const std::byte* scale = blocks + field.offset;
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      patterns[i] = Block(scale + i * stride).Get<std::uint16_t>(0);
    }
    return;
  }
  for (std::size_t i = 0; i < patterns.size(); ++i) {
    patterns[i] = ScaleBits(field, Block(blocks + i * stride), index);
  }
}

struct ScaleCollector {
  const ScaleField* field;
  const ScaleVisitor* visit;
  std::int64_t blocks = 0;
  std::uint32_t first_pattern = 0;

  void Absorb(const Chunk& chunk) {
    const DTypeInfo& info = Info(field->dtype);
    const std::span<const std::byte> bytes = chunk.bytes[0];
    if (chunk.first == 0) first_pattern = ScaleBits(*field, Block(bytes.data()));
    blocks += chunk.count / info.block_values;
    for (int index = 0; index < field->count; ++index) {
      VisitRuns(bytes, info.block_bytes, index, chunk.worker);
    }
  }

  void VisitRuns(std::span<const std::byte> bytes, std::size_t stride, int index,
                 int worker) const {
    std::array<std::uint32_t, 1024> run;
    while (!bytes.empty()) {
      const std::size_t size = std::min(run.size(), bytes.size() / stride);
      GatherPatterns(*field, index, bytes.data(), stride, std::span(run).first(size));
      (*visit)(std::span(run).first(size), worker);
      bytes = bytes.subspan(size * stride);
    }
  }

  void Merge(const ScaleCollector& later) { blocks += later.blocks; }
};

// Tensors from no file come last.
std::int64_t PlaceInFile(const Tensor& tensor) {
  const std::optional<Origin>& origin = DataOf(tensor).origin;
  return origin ? origin->order : std::numeric_limits<std::int64_t>::max();
}

}  // namespace

ScaleCensus VisitScales(const ScaleSource& source, const ScaleVisitor& visit) {
  std::multimap<std::int64_t, ScaleSample> earliest;
  ScaleCensus census;

  const auto record = [&](const std::string& name, std::int64_t place, const ScaleCollector& seen) {
    ++census.tensors;
    census.blocks += seen.blocks;
    if (seen.blocks == 0) return;
    const float value = ScaleValue(source.field.encoding, seen.first_pattern);
    earliest.emplace(place, ScaleSample{name, seen.first_pattern, value});
    if (earliest.size() > kScaleSampleCount) earliest.erase(std::prev(earliest.end()));
  };
  ScanCheckpoint(source.checkpoint, [&](const PassEntry& entry, Jobs& jobs) {
    if (entry.tensor().dtype() == DType::kUnknown) return;
    const Tensor holder = HolderOfBlocks(entry.tensor());
    if (holder.dtype() != source.field.dtype) return;
    jobs.Add({holder}, ScaleCollector{&source.field, &visit},
             std::bind_front(record, entry.name(), PlaceInFile(holder)));
  });

  for (auto& [place, sample] : earliest) census.samples.push_back(std::move(sample));
  return census;
}

}  // namespace ckptest::detail
