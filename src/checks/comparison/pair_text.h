// The wording of how one tensor differs from its reference.
#pragma once

#include <string>

#include "diagnosis/diagnose.h"
#include "dtypes/exact_value.h"
#include "measure/comparison.h"

namespace ckptest::detail {

// "0.412 vs 0.0193", with enough digits to tell them apart.
std::string ValuesText(ExactValue actual, ExactValue reference);

// "the shape is [2,4], not [4,2]"
std::string ShapesText(const Side& actual, const Side& reference);

// "relerr 1.41 > 0.1, cos 0.003; at [17,2040]: 0.412 vs 0.0193", or what else is wrong with a
// comparable tensor: non-finite values, or some of its rows or matrices.
std::string DifferenceText(const ComparedTensor& tensor);

// "likely cause: ...", or nothing if none was found. It reads the tensors.
std::string CauseText(const Suspect& suspect);
std::string CauseLine(const Suspect& suspect);  // The same as a Line.

}  // namespace ckptest::detail
