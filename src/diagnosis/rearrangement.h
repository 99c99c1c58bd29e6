// Finds which of many ways of moving values about, if any, turned the reference into the actual
// tensor. Most are ruled out by reading one value each.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "diagnosis/inquiry.h"

namespace ckptest::detail {

using IndexMap = std::function<std::int64_t(std::int64_t)>;

struct Rearrangement {
  std::string what;  // "rows are RoPE-permuted (head size 128)"
  IndexMap source;   // For each element of the actual tensor, where it is in the reference.
  // It may have happened to only some parts, each of so many elements: heads, or a stack's
  // matrices.
  std::int64_t part_elements;
  std::string_view parts = "matrices";
};

// One axis of the reference, along which slices may have moved.
struct SliceAxis {
  std::string_view noun;  // "rows", "columns"
  std::int64_t extent;
  std::int64_t inner;          // The elements from one index to the next.
  std::int64_t part_elements;  // Of one matrix, if that holds the whole axis; else of the tensor.

  // Index i holds what belongs at source(i).
  Rearrangement Moved(std::string what, IndexMap source) const;
};

// The rows, the columns and the first axis of a stack, as far as the shape has them.
std::vector<SliceAxis> SliceAxes(const Shape& shape);

std::vector<std::int64_t> DivisorsUpTo(std::int64_t number, std::int64_t limit);

// Whether moving values about could give the error that is yet to be explained. Ask before listing
// candidates.
bool MayBeRearranged(Inquiry& inquiry);

// Whether the reference's value `source` could be the one that was found at the anchor.
bool ExplainsAnchor(const ValuePair& anchor, double source);

// Proposes the candidate that fits best, if any does. Of those that fit equally well, the first.
void TryRearrangements(Inquiry& inquiry, Cause cause, const std::vector<Rearrangement>& candidates);

// The last step of that, for a candidate that was found in another way.
void ProveRearrangement(Inquiry& inquiry, Cause cause, const Rearrangement& candidate,
                        const Sample& sample);

}  // namespace ckptest::detail
