#include "torch/strict_report.h"

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "text/findings.h"
#include "text/name_fixes.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kMaxRenameHints = 5;
constexpr std::size_t kMaxTieHints = 2;
constexpr int kMaxMisfitLines = 12;

std::vector<std::string> NamesOfShapes(std::span<const NamedShape> tensors) {
  std::vector<std::string> names;
  for (const NamedShape& tensor : tensors) names.push_back(tensor.name);
  return names;
}

std::string LoadHeadline(const StrictLoad& load) {
  std::vector<std::string> parts;
  const auto add = [&](std::size_t count, std::string_view one, std::string_view several) {
    if (count > 0) parts.push_back(Count(static_cast<std::int64_t>(count), one, several));
  };
  add(load.missing.size(), "name is missing", "names are missing");
  add(load.unexpected.size() + load.unexpected_plain.size(), "name is unexpected",
      "names are unexpected");
  add(load.misfits.size(), "tensor does not fit", "tensors do not fit");
  const std::string last = parts.back();
  parts.pop_back();
  return Cat("where ", Join(parts, ", "), parts.empty() ? "" : " and ", last);
}

std::string InnerPartAdvice(const NameFix& fix, const std::string& names) {
  const bool is_ours = !fix.actual.part.empty();
  const bool has_prefix = !fix.actual.prefix.empty() || !fix.reference.prefix.empty();
  return Cat(is_ours ? "the checkpoint" : "the module", " has the inner part ",
             Quoted(is_ours ? fix.actual.part : fix.reference.part), " in ", names, ": ",
             is_ours ? "drop" : "insert", " it",
             has_prefix ? Cat(", and change the prefix ", Quoted(fix.actual.prefix), " to ",
                              Quoted(fix.reference.prefix), ",")
                        : "",
             " with Renamed()");
}

// The module's names cannot be changed, so all advice is for the checkpoint.
std::optional<std::string> NameFixAdvice(const NameFix& fix, const StrictLoad& load) {
  const std::string ours = Quoted(fix.actual.prefix);
  const std::string theirs = Quoted(fix.reference.prefix);
  const std::string names = Count(std::ssize(fix.missing), "name");
  if (!fix.is_prefix_only()) return InnerPartAdvice(fix, names);
  if (fix.reference.prefix.empty()) {
    const bool has_more = !load.unexpected_plain.empty() ||
                          std::ranges::any_of(load.unexpected, [&](const NamedShape& tensor) {
                            return !tensor.name.starts_with(fix.actual.prefix);
                          });
    const std::string view = has_more && load.shared.empty() ? Cat("use Under(", ours, ")")
                             : fix.strips_cleanly ? Cat("use StripPrefixes({", ours, "})")
                                                  : "take it off those with Renamed()";
    return Cat("the checkpoint has the prefix ", ours, RivalPrefixText(fix), " on ", names, ": ",
               view);
  }
  if (fix.actual.prefix.empty()) {
    return Cat("the module has the prefix ", theirs, RivalPrefixText(fix), " on ", names, ": ",
               load.shared.empty() ? "load into that submodule, or " : "",
               "add the prefix with Renamed()");
  }
  // Beside names that pair, this is better told as a rename.
  if (!load.shared.empty()) return std::nullopt;
  return Cat("the prefix ", ours, " is ", theirs, RivalPrefixText(fix), " in the module, on ",
             names, ": change it with Renamed()");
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

// A line for each of the first few hints, and one that counts the rest.
template <class Hint, class Text>
std::string ListHints(const std::vector<Hint>& hints, std::size_t most, std::string_view kind,
                      const Text& text) {
  std::string lines;
  for (std::size_t i = 0; i < std::min(most, hints.size()); ++i) lines += Line(text(hints[i]));
  if (hints.size() <= most) return lines;
  return lines + Line("and " + Count(static_cast<std::int64_t>(hints.size() - most), kind));
}

std::string ListNameFaults(const StrictLoad& load) {
  std::vector<NamedShape> missing = load.missing;
  std::vector<NamedShape> unexpected = load.unexpected;
  std::string lines = ListNames("missing", NamesOfShapes(missing)) +
                      ListNames("unexpected", NamesOfShapes(unexpected));
  if (const auto fix = FindNameFix(NamesOfShapes(unexpected), NamesOfShapes(missing),
                                   NamesOfShapes(load.shared))) {
    if (const std::optional<std::string> advice = NameFixAdvice(*fix, load)) {
      EraseExplained(unexpected, fix->unexpected);
      EraseExplained(missing, fix->missing);
      lines = Line(*advice) + ListNames("also missing", NamesOfShapes(missing)) +
              ListNames("also unexpected", NamesOfShapes(unexpected));
    }
  }
  return lines +
         ListHints(FindRenames(unexpected, missing, load.shared), kMaxRenameHints, "more rename",
                   [](const Rename& rename) { return "likely rename: " + RenameText(rename); });
}

std::string ListAbsentTies(const StrictLoad& load) {
  return ListHints(load.absent_ties, kMaxTieHints, "more tied name", [](const AbsentTie& tie) {
    return Cat(NameText(tie.absent), " is tied to ", NameText(tie.present),
               ", which is present: set {.accept_tied = true}");
  });
}

std::string ListPlainEntries(const StrictLoad& load) {
  if (load.unexpected_plain.empty()) return "";
  return ListNames("unexpected, and not tensors", load.unexpected_plain) +
         Line("Under() or {.ignore = {...}} leaves these out; Select() and Except() do not", 2);
}

}  // namespace

std::string LoadTargetText(const ModuleSchema& module, const LoadOptions& options) {
  std::vector<std::string> terms = {Count(std::ssize(module.slots), "tensor")};
  if (options.exact_dtypes) terms.emplace_back("exact dtypes");
  if (options.accept_tied) terms.emplace_back("tied names may be absent");
  if (!options.ignore.empty()) terms.push_back("ignoring " + Escape(Join(options.ignore, ", ")));
  return Cat("into ", NameText(module.name), " (", Join(terms, "; "), ")");
}

std::string ExplainLoad(const StrictLoad& load) {
  if (load.succeeds()) {
    return "where " + Count(std::ssize(load.loaded), "tensor loads", "tensors load");
  }
  return LoadHeadline(load) + ListNameFaults(load) + ListAbsentTies(load) + ListPlainEntries(load) +
         ListFindings(load.misfits, {.max_lines = kMaxMisfitLines});
}

}  // namespace ckptest::detail
