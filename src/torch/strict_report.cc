#include "torch/strict_report.h"

#include <vector>

#include "text/findings.h"
#include "text/first_lines.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kMaxTieHints = 2;

std::string ListAbsentTies(const StrictLoad& load) {
  return FirstLines(load.absent_ties, kMaxTieHints, 1, [](const AbsentTie& tie) {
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
  return ExplainFit(load, ListAbsentTies(load) + ListPlainEntries(load));
}

}  // namespace ckptest::detail
