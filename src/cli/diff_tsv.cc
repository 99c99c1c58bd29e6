#include "cli/diff_tsv.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "cli/wording.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

std::string_view TsvClassification(Relation relation) {
  constexpr std::array kWords = {"IDENTICAL", "CAST_EQ", "CHANGED",
                                 "SHAPE",     "MISSING", "UNEXPECTED"};
  return kWords.at(static_cast<std::size_t>(relation));
}

// As Python prints a tuple: "()", "(8,)", "(8, 64)".
std::string TupleText(const Shape& shape) {
  std::vector<std::string> extents;
  for (const std::int64_t extent : shape) extents.push_back(Cat(extent));
  return Cat('(', Join(extents, ", "), shape.size() == 1 ? ",)" : ")");
}

std::string TsvShape(const ComparedTensor& tensor) {
  if (tensor.relation == Relation::kShapeMismatch) {
    return Cat(TupleText(tensor.reference().shape), " -> ", TupleText(tensor.actual().shape));
  }
  return TupleText(
      (tensor.relation == Relation::kMissing ? tensor.reference() : tensor.actual()).shape);
}

// Different names give different keys. An apostrophe keeps a spreadsheet from running a formula,
// and a CSV reader from looking for a closing quote.
std::string TsvKey(std::string_view name) {
  std::string doubled;
  for (const char letter : name) doubled.append(letter == '\\' ? 2 : 1, letter);
  const std::string key = Escape(doubled);
  return key.find_first_of("=+-@\"' ") == 0 ? '\'' + key : key;
}

std::string TsvFigures(const ComparedTensor& tensor) {
  if (!tensor.comparable()) return "\t\t";
  const Distance distance = tensor.sums.distance();
  return Cat(Decimal(100 * distance.relerr, std::chars_format::fixed, 10), '\t',
             Decimal(distance.cos, std::chars_format::fixed, 10), '\t',
             Decimal(distance.max_abs, std::chars_format::scientific, 10));
}

std::string TsvLine(const ComparedTensor& tensor) {
  return Cat(TsvClassification(tensor.relation), '\t', TsvFigures(tensor), '\t',
             tensor.relation == Relation::kUnexpected ? "" : Name(tensor.reference().dtype), '\t',
             tensor.relation == Relation::kMissing ? "" : Name(tensor.actual().dtype), '\t',
             TsvShape(tensor), '\t', TsvKey(tensor.name), '\n');
}

// By falling relerr, whatever the bounds; then the tensors that have none.
std::pair<Relation, double> TsvOrder(const ComparedTensor& tensor) {
  if (!tensor.comparable()) return {tensor.relation, 0};
  return {Relation::kChanged, -tensor.sums.distance().relerr};
}

}  // namespace

std::string DiffTsv(const Diff& diff) {
  std::vector<std::pair<std::pair<Relation, double>, const ComparedTensor*>> ranked;
  for (const ComparedTensor& tensor : diff.judged->tensors)
    ranked.emplace_back(TsvOrder(tensor), &tensor);
  std::ranges::sort(ranked);
  std::vector<const ComparedTensor*> tensors;
  for (const auto& [rank, tensor] : ranked) tensors.push_back(tensor);
  if (diff.divergence) {
    std::erase_if(tensors,
                  [](const auto* tensor) { return tensor->relation <= Relation::kShapeMismatch; });
    tensors.insert(tensors.begin(), diff.divergence->steps().begin(),
                   diff.divergence->steps().end());
  }
  std::string text =
      "classification\trelerr_percent\tcosine\tmax_abs\tbase_dtype\ttarget_dtype\tshape\tkey\n";
  for (const ComparedTensor* tensor : tensors) text += TsvLine(*tensor);
  return text;
}

}  // namespace ckptest::detail::cli
