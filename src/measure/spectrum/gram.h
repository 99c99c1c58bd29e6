// The Gram matrix A^T A of a tall matrix A, which is all that its singular values depend on.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "measure/spectrum/padded_matrix.h"

namespace ckptest::detail {

class GramMatrix {
 public:
  explicit GramMatrix(std::int64_t columns);

  // Takes in some more whole rows of A. A few hundred at a time are fastest.
  void Absorb(std::span<const double> rows);

  // The Gram matrix G, square and padded.
  PaddedMatrix<double> Finish() &&;

 private:
  std::int64_t columns_;
  PaddedMatrix<double> lower_;
  std::vector<double> strips_;
};

// Overwrites the lower triangle of G with the Cholesky factor of shift * I - G. Gives false, and
// spoils G, if there is none: then the shift is not above every eigenvalue.
bool FactorShifted(double shift, PaddedMatrix<double>& gram);

// (shift * I - G)^-1 x, given that factor.
std::vector<double> SolveShifted(const PaddedMatrix<double>& factor, std::span<const double> x);

}  // namespace ckptest::detail
