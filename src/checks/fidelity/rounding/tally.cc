#include "checks/fidelity/rounding/tally.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dtypes/block_grids.h"
#include "dtypes/dtype_table.h"
#include "models/decoding/decoded.h"
#include "models/decoding/rescalings.h"

namespace ckptest::detail {
namespace {

static_assert(kMaxRunValues <= CodeReader::kMaxCount);

// One input's values, a run at a time.
class RunDecoder {
 public:
  RunDecoder(DType dtype, std::span<const std::byte> bytes) : info_(Info(dtype)), bytes_(bytes) {}

  // They have the kernels' slack, and are valid until the next call.
  const float* At(std::int64_t first, std::int64_t count) {
    const std::int64_t skipped = first & (info_.block_values - 1);
    const std::span<float> out(values_.data(), (skipped + count + info_.block_values - 1) &
                                                   -std::int64_t{info_.block_values});
    if (info_.to_float != nullptr) {
      Decode(info_.dtype, BytesAt(first), out);
    } else {
      wide_.resize(out.size());
      Decode(info_.dtype, BytesAt(first), std::span(wide_));
      std::ranges::copy(wide_, out.begin());
    }
    return out.data() + skipped;
  }

  const std::byte* BytesAt(std::int64_t first) const { return &bytes_[info_.BytesOf(first)]; }

 private:
  const DTypeInfo& info_;
  std::span<const std::byte> bytes_;
  std::vector<double> wide_;
  alignas(64) std::array<float, kMaxRunValues + kMaxBlockValues + kKernelSlack> values_ = {};
};

class RoundingAccumulator {
 public:
  RoundingAccumulator(const Tensor& subject, const Tensor& source, const Margin& margin,
                      BlockGrid grid)
      : subject_type_(subject.dtype()),
        source_type_(source.dtype()),
        margin_(margin),
        grid_(std::move(grid)),
        decoding_(DecodingOf(subject)),
        tally_{subject.shape()} {}

  void Absorb(const Chunk& chunk) {
    RunDecoder stored(subject_type_, chunk.bytes[0]);
    RunDecoder source(source_type_, chunk.bytes[1]);
    if (decoding_ != nullptr) {
      AbsorbRows(chunk, stored, source);
    } else {
      AbsorbBlocks(chunk, stored, source);
    }
  }

  void Merge(const RoundingAccumulator& later) { tally_.Merge(later.tally_); }

  const RoundingTally& tally() const { return tally_; }

 private:
  void AbsorbBlocks(const Chunk& chunk, RunDecoder& stored, RunDecoder& source) {
    constexpr float kNoZero = 0;
    std::array<float, kMaxRunValues / BlockGrid::kLeastGroup + kKernelSlack> scales = {};
    std::array<float, kMaxRunValues / BlockGrid::kLeastGroup + kKernelSlack> offsets = {};
    const Rescaling by = {{&kNoZero, 0}, {scales.data(), 1}, {offsets.data(), 1}, grid_.group, 0};
    const int block_values = Info(subject_type_).block_values;
    for (std::int64_t at = 0; at < chunk.count; at += kMaxRunValues) {
      const std::int64_t count = std::min(kMaxRunValues, chunk.count - at);
      grid_.read(stored.BytesAt(at), count / block_values, scales.data(), offsets.data());
      AbsorbRun(chunk.first + at, {stored.At(at, count), source.At(at, count), count, by});
    }
  }

  // A run lies in one row of the tensor, and in one of its Decoding, which may have another shape.
  void AbsorbRows(const Chunk& chunk, RunDecoder& stored, RunDecoder& source) {
    if (!rescalings_) rescalings_ = std::make_shared<RescalingReader>(*decoding_);
    const std::int64_t width = tally_.shape.empty() ? 1 : tally_.shape.back();
    const std::int64_t columns = decoding_->shape.back();
    for (std::int64_t at = 0, count = 0; at < chunk.count; at += count) {
      const std::int64_t first = chunk.first + at;
      const std::int64_t column = first % columns;
      count = std::min({kMaxRunValues, chunk.count - at, columns - column, width - first % width});
      const Rescaling by = rescalings_->At(first / columns, column, count);
      const Misses misses =
          AbsorbRun(first, {stored.At(at, count), source.At(at, count), count, by});
      tally_.misrounded_in_first_column += misses.first == 0 && first % width == 0;
    }
  }

  Misses AbsorbRun(std::int64_t first, const GridRun& run) {
    const Misses misses = FindMisses(grid_.levels, margin_, run);
    RoundingTally found = {.shape = {}, .values = run.count, .misses = misses};
    if (misses.misrounded > 0) {
      found.misses.first += first;
      found.first_stored = run.stored[misses.first];
      found.first_source = run.source[misses.first];
      const std::span<const float> stored(run.stored, run.count);
      const auto is_non_finite = [](float value) { return !std::isfinite(value); };
      found.non_finite = std::ranges::count_if(stored, is_non_finite);
      if (found.non_finite > 0) {
        found.first_non_finite =
            first + (std::ranges::find_if(stored, is_non_finite) - stored.begin());
      }
    }
    tally_.Merge(found);
    return misses;
  }

  DType subject_type_;
  DType source_type_;
  Margin margin_;
  BlockGrid grid_;            // With a Decoding, only its levels count.
  const Decoding* decoding_;  // The job's input keeps it alive.
  // It is opened by the segment that needs it, so no two share one.
  std::shared_ptr<RescalingReader> rescalings_;
  RoundingTally tally_;
};

std::optional<Levels> LevelsOfCodes(const Codes& codes, const std::string& encoding) {
  // ONNX's narrow integers are listed one to a byte.
  const int count = encoding == "int4" ? 16 : encoding == "int2" ? 4 : 1 << codes.bits;
  if (codes.codebook) {
    return Levels::Table({FloatWindow(*codes.codebook).At(0, count), std::size_t{1} << codes.bits});
  }
  if (codes.type == DType::kU8) return Levels::Integers(0, count - 1);
  if (codes.type == DType::kI8) return Levels::Integers(-count / 2, count / 2 - 1);
  if (Info(codes.type).kind == DTypeKind::kFloat) return Levels::Floats(codes.type);
  return std::nullopt;
}

std::optional<BlockGrid> GridOfSubject(const Tensor& subject) {
  const Decoding* decoding = DecodingOf(subject);
  if (decoding == nullptr) return BlockGridOf(subject.dtype());
  std::optional<Levels> levels = LevelsOfCodes(decoding->codes, subject.encoding());
  if (!levels) return std::nullopt;
  return BlockGrid{std::move(*levels), 0, nullptr};
}

}  // namespace

void RoundingTally::Merge(const RoundingTally& later) {
  if (misses.misrounded == 0) {
    misses.first = later.misses.first;
    first_stored = later.first_stored;
    first_source = later.first_source;
  }
  if (non_finite == 0) first_non_finite = later.first_non_finite;
  values += later.values;
  non_finite += later.non_finite;
  misses.misrounded += later.misses.misrounded;
  misses.out_of_order += later.misses.out_of_order;
  misses.flattened += later.misses.flattened;
  misrounded_in_first_column += later.misrounded_in_first_column;
}

bool PlanRoundingTally(const Tensor& subject, const Tensor& source, const Margin& margin,
                       Jobs& jobs, const std::function<void(const RoundingTally&)>& finish) {
  std::optional<BlockGrid> grid = GridOfSubject(subject);
  if (!grid) return false;
  jobs.Add({subject, source}, RoundingAccumulator(subject, source, margin, std::move(*grid)),
           [finish](const RoundingAccumulator& total) { finish(total.tally()); });
  return true;
}

}  // namespace ckptest::detail
