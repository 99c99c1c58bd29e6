// Finds the one stretch of a tensor that holds most of its error, if there is one.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "diagnosis/sampler.h"
#include "measure/pair_sums.h"

namespace ckptest::detail {

class Inquiry;

struct DamagedRun {
  Stretch stretch;
  PairSums inside = {};
  PairSums rest = {};  // Of the tensor without the stretch.
  bool rest_sampled = false;

  bool zeroed() const;
};

// Gives a run only if leaving it out removes most of the error, and the rest is recognisable.
std::optional<DamagedRun> FindDamagedRun(Inquiry& inquiry);

// "<what> from [12,9] to [12,26], 18 values at bytes [3196, 3268) of a.gguf; elsewhere, relerr is
// 0"
std::string RunText(std::string_view what, const Tensor& tensor, const DamagedRun& run);

// " at bytes [3196, 3268) of a.gguf", or nothing unless the values lie in a file as they are.
std::string FileRangeText(const Tensor& tensor, Stretch stretch);

}  // namespace ckptest::detail
