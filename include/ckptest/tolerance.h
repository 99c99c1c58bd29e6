// How near is near. With actual values a and reference values r:
//
//   relerr = |a - r| / |r|      cos = a.r / (|a| |r|)      max_abs = the largest |a[i] - r[i]|
//
// Equal sides give exactly 0 and 1, zeros included. Otherwise a zero r gives relerr infinity, and a
// zero on either side gives cos 0. A non-finite value is near nothing, not even itself.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "ckptest/options.h"
#include "ckptest/tensor.h"

namespace ckptest {

// What one measurement spans.
enum class Over {
  kMatrix,  // The last two axes, so that one dead expert cannot hide among 256 sound ones.
  kRow,     // The last axis.
  kTensor,
  kAll,  // All tensors that have this tolerance, taken as one vector.
};

// Every bound that is given must hold, and at least one must be given.
struct Tolerance {
  NameTheFields _ = {};
  std::optional<double> relerr = {};   // At most. Forgives noise in proportion to the whole.
  std::optional<double> cos = {};      // At least. Forgives a common factor.
  std::optional<double> max_abs = {};  // At most. Forgives no single outlier.
  // By default each matrix of a stack is judged alone if it is 32x32 or more, and so is each expert
  // of a stack whose name says experts. Other tensors are judged whole.
  std::optional<Over> over = {};
};

// Chooses a tolerance for each tensor:
//
//   [](const std::string&, const Tensor& actual) {
//     return Tolerance{.relerr = actual.encoding() == "Q4_K" ? 0.1 : 0.01};
//   }
using ToleranceFor = std::function<Tolerance(const std::string& name, const Tensor& actual)>;

// The elementwise rule of torch.testing.assert_close: |a - r| <= atol + rtol * |r|. Equal
// infinities match, and NaN matches nothing. Give both fields, or neither for torch's defaults,
// which are those of the coarser dtype.
struct Closeness {
  NameTheFields _ = {};
  std::optional<double> rtol = {};
  std::optional<double> atol = {};
};

}  // namespace ckptest
