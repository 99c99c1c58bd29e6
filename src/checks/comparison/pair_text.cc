#include "checks/comparison/pair_text.h"

#include <cmath>
#include <vector>

#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "measure/bounds.h"
#include "models/schemes/packed_data.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::string SumsText(const ComparedTensor& tensor, const PairSums& sums, bool covers_all) {
  if (!sums.finite()) {
    const bool in_actual = sums.actual_nonfinite > 0;
    return Cat(
        Count(in_actual ? sums.actual_nonfinite : sums.reference_nonfinite, "non-finite value"),
        in_actual ? "" : " in the reference", "; first ",
        PlaceText(tensor.actual().dtype, tensor.actual().shape, sums.first_nonfinite));
  }
  if (sums.max_abs == 0) {
    return tensor.actual().dtype == tensor.reference().dtype
               ? "equal values in different bytes, such as 0 and -0"
               : "equal values in another dtype";
  }
  return Cat(covers_all ? DistanceText(sums.distance(), tensor.tolerance()) : "differs in part",
             "; most ", PlaceText(tensor.actual().dtype, tensor.actual().shape, sums.worst));
}

std::string SpansText(const ComparedTensor& tensor) {
  const SpanFailures& failures = *tensor.failed_spans;
  const Shape outer(tensor.actual().shape.begin(),
                    tensor.actual().shape.end() - tensor.form->span.axes);
  const auto span_name = [&](std::int64_t index) {
    return outer.size() == 1 ? std::to_string(index) : PositionText(DType::kU8, outer, index);
  };
  const std::string_view noun = SpanNoun(tensor.form->span);
  std::string text =
      Cat(Count(failures.count), " of ",
          Count(failures.spans, noun, tensor.form->span.kind == Span::kMatrix ? "matrices" : ""));
  if (failures.count == 1) {
    text += " fails: ";
  } else {
    std::vector<std::string> names;
    for (const std::int64_t index : failures.first_few) names.push_back(span_name(index));
    if (std::ssize(names) < failures.count) names.emplace_back("...");
    text += failures.count == failures.spans ? " fail" : Cat(" fail (", Join(names, ", "), ")");
    text += ": at worst, ";
  }
  return Cat(text, noun, ' ', span_name(failures.worst), " has ",
             SumsText(tensor, failures.worst_sums, true));
}

std::string ErrorText(const char* name, double error, const std::optional<double>& bound) {
  if (!bound || error <= *bound) return Cat(name, ' ', Figure(error));
  return Cat(name, ' ', FigureBeside(error, *bound), " > ", Exact(*bound));
}

}  // namespace

std::string PlaceText(DType dtype, const Shape& shape, const ValuePair& pair) {
  return Cat("at ", PositionText(dtype, shape, pair.position), ": ",
             ValuesText(pair.actual, pair.reference));
}

std::string ValuesText(ExactValue actual, ExactValue reference) {
  return Cat(FigureBeside(actual, reference), " vs ", FigureBeside(reference, actual));
}

std::string ShapesText(const Side& actual, const Side& reference) {
  if (actual.shape == reference.shape) {
    return Cat("only one side is complex: ", Name(actual.dtype), " vs ", Name(reference.dtype));
  }
  return Cat("the shape is ", ShapeText(actual.shape), ", not ", ShapeText(reference.shape));
}

std::string DifferenceText(const ComparedTensor& tensor) {
  if (tensor.is_packed()) return std::string(kPackedDataDiffers);
  if (tensor.failed_spans) return SpansText(tensor);
  PairSums sums = tensor.sums;
  // Only a tolerance objects to a non-finite value that both sides share.
  if (!tensor.tolerance().over && !sums.nonfinite_differ) {
    sums.actual_nonfinite = sums.reference_nonfinite = 0;
  }
  return SumsText(tensor, sums, sums.count == tensor.size());
}

std::string_view SpanNoun(const Span& span) {
  return span.kind == Span::kRow ? "row" : span.kind == Span::kExpert ? "expert" : "matrix";
}

std::string ToleranceAdvice(const ComparedTensor& tensor, Voice voice) {
  if (tensor.is_packed()) return PackedDataAdvice(voice);
  const Distance whole = tensor.sums.distance();
  if (!tensor.failed_spans || !IsWithin(whole, tensor.tolerance())) return "";
  return Cat("each ", SpanNoun(tensor.form->span),
             " is judged alone; to judge the tensor whole (relerr ", Figure(whole.relerr), "), ",
             Say(voice, "set .over = Over::kTensor", "pass --over tensor"));
}

std::string CauseText(const Suspect& suspect) {
  const Diagnosis diagnosis = DiagnoseSuspect(suspect);
  return diagnosis.cause == Cause::kUnknown ? "" : "likely cause: " + diagnosis.detail;
}

std::string CauseLine(const Suspect& suspect) {
  const std::string cause = CauseText(suspect);
  return cause.empty() ? "" : Line(cause);
}

std::string BoundsText(const Tolerance& tolerance) {
  std::vector<std::string> bounds;
  if (tolerance.relerr) bounds.push_back("relerr <= " + Exact(*tolerance.relerr));
  if (tolerance.cos) bounds.push_back("cos >= " + Exact(*tolerance.cos));
  if (tolerance.max_abs) bounds.push_back("max_abs <= " + Exact(*tolerance.max_abs));
  return Join(bounds, ", ");
}

std::string ToleranceText(const Tolerance& tolerance) {
  const char* scope = tolerance.over == Over::kAll      ? "all tensors as one"
                      : tolerance.over == Over::kRow    ? "each row"
                      : tolerance.over == Over::kMatrix ? "each matrix"
                                                        : "each tensor";
  return Cat(scope, ": ", BoundsText(tolerance));
}

std::string DistanceText(const Distance& distance, const Tolerance& tolerance) {
  std::string text = ErrorText("relerr", distance.relerr, tolerance.relerr) + ", cos ";
  if (tolerance.cos && distance.cos < *tolerance.cos) {
    text += Cat(FigureBeside(distance.cos, *tolerance.cos), " < ", Exact(*tolerance.cos));
  } else {
    // Beyond this, the digits would be noise.
    text += distance.cos > 1 - 1e-7 ? "1" : FigureBeside(distance.cos, 1);
  }
  if (tolerance.max_abs) text += ", " + ErrorText("max_abs", distance.max_abs, tolerance.max_abs);
  return text;
}

}  // namespace ckptest::detail
