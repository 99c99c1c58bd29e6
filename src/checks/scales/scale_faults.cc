#include "checks/scales/scale_faults.h"

#include <cmath>

#include "dtypes/dtype_table.h"
#include "tensor/pieces.h"

namespace ckptest::detail {
namespace {

// Nearly every chunk is sound, and this can mostly tell without decoding its scales one by one.
bool SurelyAllAllowed(const ScaleBounds& bounds, const ScaleField& field,
                      std::span<const std::byte> blocks) {
  if (bounds == ScaleBounds{}) return !MayHaveNonFiniteScale(field, blocks);
  if (field.encoding != ScaleEncoding::kF16) return false;
  const MagnitudeRange range = RangeOfHalfScales(field, blocks);
  return bounds.Allow(range.least) && bounds.Allow(range.greatest);
}

}  // namespace

void ExpertSet::Add(std::int64_t expert) {
  if (expert == last) return;
  if (listed.size() < kMaxListed) listed.push_back(expert);
  ++count;
  last = expert;
}

void ExpertSet::Merge(const ExpertSet& later) {
  if (later.count == 0) return;
  for (const std::int64_t expert : later.listed) Add(expert);
  count += later.count - std::ssize(later.listed);
  last = later.last;
}

ScaleFaults::ScaleFaults(const Tensor& tensor, ScaleBounds bounds)
    : dtype_(tensor.dtype()), shape_(tensor.shape()), bounds_(bounds) {
  if (shape_.size() >= 3 && shape_[0] > 0) values_per_expert_ = tensor.size() / shape_[0];
}

ScaleFaults ScaleFaults::InBlocks(const Tensor& tensor, ScaleBounds bounds) {
  ScaleFaults faults(tensor, bounds);
  faults.block_fields_ = ScaleFieldsOf(tensor.dtype());
  for (const ScaleField& field : faults.block_fields_) faults.fields_.push_back({field.name});
  return faults;
}

ScaleFaults ScaleFaults::InCompanion(const Tensor& tensor, DType encoding, ScaleBounds bounds) {
  ScaleFaults faults(tensor, bounds);
  faults.encoding_ = encoding;
  faults.fields_.emplace_back();
  return faults;
}

void ScaleFaults::Record(double scale, std::int64_t position, FieldFaults& faults) const {
  if (faults.count() == 0) {
    faults.first_scale = scale;
    faults.first_position = position;
  }
  if (!std::isfinite(scale)) {
    ++faults.nonfinite;
  } else if (std::abs(scale) > bounds_.max_abs) {
    ++faults.too_large;
  } else {
    ++faults.too_small;
  }
  if (values_per_expert_ > 0) faults.experts.Add(position / values_per_expert_);
}

void ScaleFaults::AbsorbField(const ScaleField& field, const Chunk& chunk,
                              FieldFaults& faults) const {
  const DTypeInfo& info = Info(dtype_);
  const std::int64_t blocks = chunk.count / info.block_values;
  faults.checked += blocks * field.count;
  if (SurelyAllAllowed(bounds_, field, chunk.bytes[0])) return;

  for (std::int64_t b = 0; b < blocks; ++b) {
    const Block block(chunk.bytes[0].data() + b * info.block_bytes);
    for (int i = 0; i < field.count; ++i) {
      const double scale = ScaleValue(field.encoding, ScaleBits(field, block, i));
      if (bounds_.Allow(scale)) continue;
      const int within_block = i * info.block_values / field.count;
      Record(scale, chunk.first + b * info.block_values + within_block, faults);
    }
  }
}

template <class Value>
void ScaleFaults::AbsorbCompanion(const Chunk& chunk) {
  fields_[0].checked += chunk.count;
  ForEachPiece<Value>(encoding_, chunk, [&](std::int64_t position, std::span<const Value> scales) {
    for (const Value scale : scales) {
      if (!bounds_.Allow(scale)) Record(scale, position, fields_[0]);
      ++position;
    }
  });
}

void ScaleFaults::Absorb(const Chunk& chunk) {
  if (encoding_ == DType::kUnknown) {
    for (std::size_t i = 0; i < block_fields_.size(); ++i) {
      AbsorbField(block_fields_[i], chunk, fields_[i]);
    }
  } else if (Info(encoding_).to_float != nullptr) {
    AbsorbCompanion<float>(chunk);
  } else {
    AbsorbCompanion<double>(chunk);
  }
}

void ScaleFaults::Merge(const ScaleFaults& later) {
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    FieldFaults& ours = fields_[i];
    const FieldFaults& theirs = later.fields_[i];
    if (ours.count() == 0) {
      ours.first_scale = theirs.first_scale;
      ours.first_position = theirs.first_position;
    }
    ours.checked += theirs.checked;
    ours.nonfinite += theirs.nonfinite;
    ours.too_small += theirs.too_small;
    ours.too_large += theirs.too_large;
    ours.experts.Merge(theirs.experts);
  }
}

std::int64_t ScaleFaults::checked() const {
  std::int64_t total = 0;
  for (const FieldFaults& field : fields_) total += field.checked;
  return total;
}

std::int64_t ScaleFaults::count() const {
  std::int64_t total = 0;
  for (const FieldFaults& field : fields_) total += field.count();
  return total;
}

}  // namespace ckptest::detail
