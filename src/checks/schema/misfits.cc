#include "checks/schema/misfits.h"

#include <algorithm>
#include <iterator>
#include <span>

#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "text/first_lines.h"
#include "text/name_fixes.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kMaxRenameHints = 5;
constexpr int kMaxMisfitLines = 12;

Shape Squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

std::optional<std::string> ShapeMisfit(const Shape& stored, const Shape& wanted,
                                       std::string_view target) {
  if (HasExtents(stored, wanted)) return std::nullopt;
  const std::string text =
      Cat("is ", ShapeText(stored), ", the ", target, "'s is ", ShapeText(wanted));
  Shape swapped = stored;
  if (swapped.size() >= 2) std::swap(swapped.end()[-1], swapped.end()[-2]);
  if (HasExtents(swapped, wanted)) return text + ": it looks transposed; use Transposed()";
  if (ElementCount(stored) != ElementCount(wanted)) return text;
  if (Squeezed(stored) == Squeezed(wanted))
    return text + ": only axes of size 1 differ; use Reshaped()";
  return text + ": as many values, laid out otherwise";
}

// Python refuses these three kinds of tensor. Any other that we cannot read may well load there, so
// it cannot be judged.
std::optional<std::string> NotDenseMisfit(const Tensor& tensor) {
  const std::optional<NotDense> kind = DataOf(tensor).not_dense;
  if (!kind) return std::nullopt;
  if (kind == NotDense::kSparse) return "is sparse; save t.to_dense()";
  if (kind == NotDense::kMeta) return "is on the meta device, so it was saved without values";
  return "is one of PyTorch's quantised tensors; save t.dequantize()";
}

std::vector<std::string> NamesOfShapes(std::span<const NamedShape> tensors) {
  std::vector<std::string> names;
  for (const NamedShape& tensor : tensors) names.push_back(tensor.name);
  return names;
}

std::string FitHeadline(const Fit& fit) {
  std::vector<std::string> parts;
  const auto add = [&](std::size_t count, std::string_view one, std::string_view several) {
    if (count > 0) parts.push_back(Count(static_cast<std::int64_t>(count), one, several));
  };
  add(fit.missing.size(), "name is missing", "names are missing");
  add(fit.unexpected.size() + fit.unexpected_plain.size(), "name is unexpected",
      "names are unexpected");
  add(fit.misfits.size(), "tensor does not fit", "tensors do not fit");
  const std::string last = parts.back();
  parts.pop_back();
  return Cat("where ", Join(parts, ", "), parts.empty() ? "" : " and ", last);
}

std::string InnerPartAdvice(const NameFix& fix, const std::string& names, std::string_view target) {
  const bool is_ours = !fix.actual.part.empty();
  const bool has_prefix = !fix.actual.prefix.empty() || !fix.reference.prefix.empty();
  return Cat("the ", is_ours ? "checkpoint" : target, " has the inner part ",
             Quoted(is_ours ? fix.actual.part : fix.reference.part), " in ", names, ": ",
             is_ours ? "drop" : "insert", " it",
             has_prefix ? Cat(", and change the prefix ", Quoted(fix.actual.prefix), " to ",
                              Quoted(fix.reference.prefix), ",")
                        : "",
             " with Renamed()");
}

// The target's names cannot be changed, so all advice is for the checkpoint.
std::optional<std::string> NameFixAdvice(const NameFix& fix, const Fit& fit) {
  const std::string ours = Quoted(fix.actual.prefix);
  const std::string theirs = Quoted(fix.reference.prefix);
  const std::string names = Count(std::ssize(fix.missing), "name");
  if (!fix.is_prefix_only()) return InnerPartAdvice(fix, names, fit.target);
  if (fix.reference.prefix.empty()) {
    const bool has_more = !fit.unexpected_plain.empty() ||
                          std::ranges::any_of(fit.unexpected, [&](const NamedShape& tensor) {
                            return !tensor.name.starts_with(fix.actual.prefix);
                          });
    const std::string view = has_more && fit.shared.empty() ? Cat("use Under(", ours, ")")
                             : fix.strips_cleanly           ? Cat("use StripPrefixes({", ours, "})")
                                                            : "take it off those with Renamed()";
    return Cat("the checkpoint has the prefix ", ours, RivalPrefixText(fix), " on ", names, ": ",
               view);
  }
  if (fix.actual.prefix.empty()) {
    return Cat("the ", fit.target, " has the prefix ", theirs, RivalPrefixText(fix), " on ", names,
               ": ",
               fit.shared.empty() && fit.target == "module" ? "load into that submodule, or " : "",
               "add the prefix with Renamed()");
  }
  // Beside names that pair, this is better told as a rename.
  if (!fit.shared.empty()) return std::nullopt;
  return Cat("the prefix ", ours, " is ", theirs, RivalPrefixText(fix), " in the ", fit.target,
             ", on ", names, ": change it with Renamed()");
}

void EraseExplained(std::vector<NamedShape>& tensors, const std::vector<std::string>& paired) {
  std::erase_if(tensors, [&](const NamedShape& tensor) {
    return std::ranges::binary_search(paired, tensor.name);
  });
}

std::string RenameText(const Rename& rename) {
  const std::string example =
      Cat(NameText(rename.example_from), " -> ", NameText(rename.example_to));
  if (rename.count == 1) return example;
  std::string change = Cat(Quoted(rename.from), " to ", Quoted(rename.to));
  if (rename.to.empty()) change = "drop " + Quoted(rename.from);
  if (rename.from.empty()) change = "insert " + Quoted(rename.to);
  return Cat(change, " in ", Count(static_cast<std::int64_t>(rename.count), "name"), ", such as ",
             example);
}

std::string ListNameFaults(const Fit& fit) {
  std::vector<NamedShape> missing = fit.missing;
  std::vector<NamedShape> unexpected = fit.unexpected;
  std::vector<NamedShape> absent;
  std::ranges::merge(missing, fit.forgone, std::back_inserter(absent), {}, &NamedShape::name,
                     &NamedShape::name);
  std::string lines = ListNames("missing", NamesOfShapes(missing)) +
                      ListNames("unexpected", NamesOfShapes(unexpected));
  // Optional names may pair too, but must not count against a fix if they do not.
  auto fix =
      FindNameFix(NamesOfShapes(unexpected), NamesOfShapes(absent), NamesOfShapes(fit.shared));
  if (!fix && !fit.forgone.empty())
    fix = FindNameFix(NamesOfShapes(unexpected), NamesOfShapes(missing), NamesOfShapes(fit.shared));
  if (const std::optional<std::string> advice = fix ? NameFixAdvice(*fix, fit) : std::nullopt) {
    EraseExplained(unexpected, fix->unexpected);
    EraseExplained(missing, fix->missing);
    EraseExplained(absent, fix->missing);
    lines = Line(*advice) + ListNames("also missing", NamesOfShapes(missing)) +
            ListNames("also unexpected", NamesOfShapes(unexpected));
  }
  return lines +
         FirstLines(FindRenames(unexpected, absent, fit.shared), kMaxRenameHints, 1,
                    [](const Rename& rename) { return "likely rename: " + RenameText(rename); });
}

}  // namespace

bool HasExtents(const Shape& stored, const Shape& wanted) {
  return std::ranges::equal(stored, wanted, [](std::int64_t extent, std::int64_t asked) {
    return extent == asked || asked == kAnyExtent;
  });
}

std::optional<std::string> FormMisfit(const Tensor& tensor, const Shape& wanted,
                                      std::string_view target) {
  if (auto misfit = NotDenseMisfit(tensor)) return misfit;
  RequireReadable(tensor);  // If it is not, even its shape may be unknown.
  return ShapeMisfit(tensor.shape(), wanted, target);
}

std::string ExplainFit(const Fit& fit, std::string_view hints) {
  return Cat(FitHeadline(fit), ListNameFaults(fit), hints,
             ListFindings(fit.misfits, {.max_lines = kMaxMisfitLines}));
}

}  // namespace ckptest::detail
