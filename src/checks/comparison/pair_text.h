// The wording of how one tensor differs from its reference.
#pragma once

#include <string>
#include <string_view>

#include "diagnosis/diagnose.h"
#include "dtypes/exact_value.h"
#include "measure/comparison.h"
#include "text/voice.h"

namespace ckptest::detail {

// "0.412 vs 0.0193", with enough digits to tell them apart.
std::string ValuesText(ExactValue actual, ExactValue reference);

// "at [17,2040]: 0.412 vs 0.0193"
std::string PlaceText(DType dtype, const Shape& shape, const ValuePair& pair);

// "the shape is [2,4], not [4,2]"
std::string ShapesText(const Side& actual, const Side& reference);

// "relerr 1.41 > 0.1, cos 0.003; at [17,2040]: 0.412 vs 0.0193", or what else is wrong with a
// comparable tensor: non-finite values, or some of its rows or matrices.
std::string DifferenceText(const ComparedTensor& tensor);

// For a tensor that fails. If it is within its tolerance as a whole, how to judge it whole. If it
// is packed, how to dequantise it. Otherwise nothing.
std::string ToleranceAdvice(const ComparedTensor& tensor, Voice voice);

// "relerr <= 0.1, cos >= 0.995"
std::string BoundsText(const Tolerance& tolerance);

// "each row: relerr <= 0.1"
std::string ToleranceText(const Tolerance& tolerance);

// "relerr 0.41 > 0.1, cos 0.9992": relerr and cos, each beside the bound that it breaks.
std::string DistanceText(const Distance& distance, const Tolerance& tolerance = {});

// "row", "matrix" or "expert".
std::string_view SpanNoun(const Span& span);

// "likely cause: ...", or nothing if none was found. It reads the tensors.
std::string CauseText(const Suspect& suspect);
std::string CauseLine(const Suspect& suspect);  // The same as a Line.

}  // namespace ckptest::detail
