// One pass over the bit patterns of one scale field, in all tensors of its type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/scales.h"
#include "dtypes/scale_fields.h"
#include "io/parallel.h"

namespace ckptest::detail {

struct ScaleSource {
  Checkpoint checkpoint;
  ScaleField field;
};

struct ScaleCensus {
  std::int64_t tensors = 0;
  std::int64_t blocks = 0;
  std::vector<ScaleSample> samples;  // As in ScaleStats.
};

// Gives `visit` every pattern, in runs, on all threads. `worker` is below ThreadCount().
using ScaleVisitor = std::function<void(std::span<const std::uint32_t> patterns, int worker)>;
ScaleCensus VisitScales(const ScaleSource& source, const ScaleVisitor& visit);

// How many patterns fall in each of `bins` bins. bin_of(pattern) gives one of them, or else `bins`.
// Counts add up alike in any order, so each worker can keep one table for the whole pass.
template <class BinOf>
std::vector<std::int64_t> TallyScales(const ScaleSource& source, std::size_t bins,
                                      const BinOf& bin_of, ScaleCensus* census = nullptr) {
  std::vector<std::vector<std::int64_t>> tables(ThreadCount());
  ScaleCensus seen = VisitScales(source, [&](std::span<const std::uint32_t> patterns, int worker) {
    tables[worker].resize(bins + 1);
    std::int64_t* table = tables[worker].data();
    for (const std::uint32_t pattern : patterns) ++table[bin_of(pattern)];
  });
  if (census != nullptr) *census = std::move(seen);

  std::vector<std::int64_t> total(bins);
  for (const std::vector<std::int64_t>& table : tables) {
    for (std::size_t bin = 0; bin < bins && !table.empty(); ++bin) total[bin] += table[bin];
  }
  return total;
}

}  // namespace ckptest::detail
