// Finds the scales of one tensor that are not finite, or not within bounds. An accumulator for the
// chunk loop, whose only input is that tensor:
//
//   const ScaleFaults faults = ScanOne({tensor}, ScaleFaults::InBlocks(tensor));
//   if (faults.count() > 0) std::cout << ScaleFaultsText(faults);  // check.h
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "ckptest/tensor.h"
#include "dtypes/scale_fields.h"
#include "tensor/scan.h"

namespace ckptest::detail {

// The magnitudes that a scale other than zero may have. By default, any finite one.
struct ScaleBounds {
  double min_abs = 0;
  double max_abs = std::numeric_limits<double>::max();

  bool Allow(double scale) const {
    return std::abs(scale) <= max_abs && (std::abs(scale) >= min_abs || scale == 0);
  }
  bool operator==(const ScaleBounds&) const = default;
};

// The distinct indices along the first axis at which something was found, added in ascending order.
struct ExpertSet {
  static constexpr std::size_t kMaxListed = 12;

  std::vector<std::int64_t> listed;  // The lowest ones.
  std::int64_t count = 0;
  std::int64_t last = -1;

  void Add(std::int64_t expert);
  void Merge(const ExpertSet& later);
};

struct FieldFaults {
  std::string_view name;  // Empty for a companion.
  std::int64_t checked = 0;
  std::int64_t nonfinite = 0;
  std::int64_t too_small = 0;
  std::int64_t too_large = 0;
  // The first bad scale, and its row-major position: in a block, that of the first value it scales.
  double first_scale = 0;
  std::int64_t first_position = 0;
  ExpertSet experts = {};  // Only in a tensor of three or more axes.

  std::int64_t count() const { return nonfinite + too_small + too_large; }
};

class ScaleFaults {
 public:
  // For the scale fields of a quantised tensor. Any other tensor has none.
  static ScaleFaults InBlocks(const Tensor& tensor, ScaleBounds bounds = {});
  // For a tensor of scales, read as Companion::encoding says.
  static ScaleFaults InCompanion(const Tensor& tensor, DType encoding, ScaleBounds bounds = {});

  void Absorb(const Chunk& chunk);
  void Merge(const ScaleFaults& later);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const ScaleBounds& bounds() const { return bounds_; }
  std::span<const FieldFaults> fields() const { return fields_; }
  std::int64_t checked() const;  // All scales so far.
  std::int64_t count() const;    // The bad ones.

 private:
  ScaleFaults(const Tensor& tensor, ScaleBounds bounds);

  void AbsorbField(const ScaleField& field, const Chunk& chunk, FieldFaults& faults) const;
  template <class Value>
  void AbsorbCompanion(const Chunk& chunk);
  void Record(double scale, std::int64_t position, FieldFaults& faults) const;

  DType dtype_;
  Shape shape_;
  ScaleBounds bounds_;
  std::int64_t values_per_expert_ = 0;        // 0 if there are no experts.
  std::span<const ScaleField> block_fields_;  // Empty for a companion.
  DType encoding_ = DType::kUnknown;          // Of a companion.
  std::vector<FieldFaults> fields_;
};

}  // namespace ckptest::detail
