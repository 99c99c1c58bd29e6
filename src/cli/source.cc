#include "cli/source.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "checks/fidelity/faithful/check.h"
#include "checks/fidelity/faithful/folds.h"
#include "checks/fidelity/pairing.h"
#include "checks/lock/partition.h"
#include "ckptest/layout.h"
#include "cli/contents.h"
#include "cli/inputs.h"
#include "cli/selection.h"
#include "cli/wording.h"
#include "tensor/data.h"
#include "tensor/name_views.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

using NameSet = std::set<std::string>;

// A scheme's settings name the layers as they are stored, so it is undone first.
Checkpoint WithoutPrefixes(const Checkpoint& checkpoint, const Selection& selection) {
  if (selection.strip_prefixes.empty()) return checkpoint;
  return Dequantized(checkpoint).StripPrefixes(selection.strip_prefixes);
}

bool AnyGlobMatches(const std::vector<std::string>& globs, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return std::ranges::any_of(globs, [&](auto& glob) { return GlobMatches(glob, name); });
  });
}

// The names of both sides, by whether the selection keeps their tensors. In doubt, it does.
struct SortedOutNames {
  NameSet kept;
  NameSet dropped;
};

// Factors that cancel, and the tensors that a converter fuses, lie within one layer. So layers
// stay whole, unless there are too few of them.
class LayerPart {
 public:
  LayerPart(const std::map<std::string, double>& bytes_of_tensors, PartNumber wanted) {
    RequireEnoughToPart(wanted, bytes_of_tensors.size());
    std::map<std::string, double> bytes;
    for (const auto& [name, size] : bytes_of_tensors) bytes[LayerOrName(name)] += size;
    by_layer_ = std::ssize(bytes) >= wanted.count;
    part_ =
        PartitionByWeight(by_layer_ ? bytes : bytes_of_tensors, wanted.count)[wanted.number - 1];
  }

  bool HasPaired(const std::string& name) const {
    return part_->contains(by_layer_ ? LayerOrName(name) : name);
  }
  bool HasUnpaired(const std::string& name) const { return part_->contains(LayerOrName(name)); }

 private:
  static std::string LayerOrName(const std::string& name) {
    const std::string_view layer = LayerOfName(name);
    return layer.empty() ? name : std::string(layer);
  }

  bool by_layer_;
  std::optional<Part> part_;
};

SortedOutNames SortOut(const Pairing& pairing, std::size_t entries, const Source& source,
                       const Selection& selection) {
  SortedOutNames names;
  const auto passes_globs = [&](const std::vector<std::string>& aliases, bool is_selected) {
    return (is_selected || AnyGlobMatches(selection.select, aliases)) &&
           !AnyGlobMatches(selection.except, aliases);
  };
  std::vector<std::vector<std::string>> tensors;
  std::map<std::string, double> selected_bytes;
  for (std::size_t i = 0; i < entries; ++i) {
    for (Counterpart& pair : pairing.CounterpartsAt(i)) {
      pair.other_names.insert(pair.other_names.begin(), pair.name);
      if (passes_globs(tensors.emplace_back(std::move(pair.other_names)),
                       selection.select.empty())) {
        selected_bytes[pair.name] += static_cast<double>(TensorBytes(pair.source));
      }
    }
  }
  std::optional<LayerPart> part;
  if (selection.part) part.emplace(selected_bytes, *selection.part);
  for (const std::vector<std::string>& aliases : tensors) {
    const bool is_kept =
        passes_globs(aliases, selection.select.empty()) && (!part || part->HasPaired(aliases[0]));
    (is_kept ? names.kept : names.dropped).insert(aliases.begin(), aliases.end());
  }
  // What the converter made from the same tensors can only be ignored together.
  for (const std::vector<std::string>& aliases : tensors) {
    if (names.kept.contains(aliases[0]) || (aliases.size() > 2 && names.kept.contains(aliases[1])))
      names.kept.insert(aliases.begin(), aliases.end());
  }

  // A missing tensor has no name in the subject, so a glob for those names cannot rule it out.
  const std::vector<std::string> source_names = Dequantized(source.model).names();
  // Nor can a part of a fused tensor be ruled out if a selected part goes uncompared without it.
  const auto is_stranded = [&](const std::string& name) {
    return !names.kept.contains(name) && !names.dropped.contains(name) &&
           AnyGlobMatches(selection.select, {name}) && !AnyGlobMatches(selection.except, {name}) &&
           !AnyGlobMatches(source.options.ignore, {name});
  };
  const bool keeps_unpaired =
      selection.select.empty() || std::ranges::any_of(pairing.names().shared, is_stranded) ||
      std::ranges::any_of(selection.select,
                          [&](auto& glob) { return !AnyGlobMatches({glob}, source_names); });
  std::vector<std::string> unpaired = pairing.names().missing;
  for (const std::string& name : pairing.names().unexpected) unpaired.push_back(name);
  for (const Finding& finding : pairing.misshapen()) unpaired.push_back(finding.name);
  for (const std::string& name : unpaired) {
    const bool is_kept = passes_globs({name}, keeps_unpaired) && (!part || part->HasUnpaired(name));
    (is_kept ? names.kept : names.dropped).insert(name);
  }

  NameSet all = names.dropped;
  all.insert(names.kept.begin(), names.kept.end());
  const std::vector<std::string> sorted(all.begin(), all.end());
  const std::vector<std::string_view> globs(selection.select.begin(), selection.select.end());
  if (!globs.empty()) RequireEachGlobMatches(sorted, globs);
  for (const std::string& name : names.kept) names.dropped.erase(name);
  return names;
}

// One glob stands for a whole layer or expert, since each is tried on every name.
std::string GlobForDropped(const std::string& name, const NameSet& kept) {
  if (name.find_first_of("*?") != std::string::npos) {
    throw UsageError(Cat("--select, --except and --part cannot leave out ", Quoted(name),
                         ", since its name is a glob too"));
  }
  for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    const std::size_t end = name.find_first_not_of("0123456789", dot + 1);
    if (end == dot + 1 || end == std::string::npos || name[end] != '.') continue;
    const std::string prefix = name.substr(0, end + 1);
    const auto next = kept.lower_bound(prefix);
    if (next == kept.end() || !next->starts_with(prefix)) return prefix + '*';
  }
  return name;
}

// A stored tensor that the pairing does not name, such as "up_proj.scales", goes with its module.
std::function<bool(const std::string&)> KeeperOf(const SortedOutNames& names,
                                                 const Selection& selection) {
  std::map<std::string, bool> is_kept;
  for (const std::string& name : names.dropped) is_kept[name.substr(0, name.rfind('.'))] = false;
  for (const std::string& name : names.kept) is_kept[name.substr(0, name.rfind('.'))] = true;
  for (const std::string& name : names.dropped) is_kept[name] = false;
  for (const std::string& name : names.kept) is_kept[name] = true;
  return [is_kept = std::move(is_kept), selection](const std::string& name) {
    for (std::size_t end = name.size(); end != std::string::npos && end > 0;
         end = name.rfind('.', end - 1)) {
      const auto found = is_kept.find(name.substr(0, end));
      if (found != is_kept.end()) return found->second;
    }
    return (selection.select.empty() || AnyGlobMatches(selection.select, {name})) &&
           !AnyGlobMatches(selection.except, {name});
  };
}

}  // namespace

std::string Source::Text() const {
  return Cat(CheckpointText(opened[0]),
             options.adapter ? " merged with " + CheckpointText(opened[1]) : "",
             options.slack != 1 ? ", with a slack of " + Exact(options.slack) : "");
}

std::optional<Source> OpenSource(const SourceOptions& options, const Settings& settings) {
  if (!options.path) return std::nullopt;
  std::vector<Path> paths = {*options.path};
  if (options.adapter) paths.push_back(*options.adapter);
  const std::vector<Checkpoint> opened = OpenWhole(paths, settings.limits).checkpoints;
  const Checkpoint model = options.adapter ? Merged(opened[0], opened[1]) : opened[0];
  FaithfulCheck(model, options.slack, options.ignore);  // It refuses a wrong slack.
  return Source{options, opened, WithoutPrefixes(model, settings.selection)};
}

SourceScope ScopeOf(const Checkpoint& whole, const Source& source, const Selection& selection) {
  SourceScope scope = {WithoutPrefixes(whole, selection), source.options.ignore};
  if (!selection.narrows()) return scope;
  std::optional<Pairing> pairing;
  try {
    pairing.emplace(scope.subject, source.model, scope.ignore);
  } catch (const IoError&) {
    throw;
  } catch (const Error&) {
    return scope;  // IsFaithfulTo meets the same error, and knows if a setting explains it.
  }
  const SortedOutNames names =
      SortOut(*pairing, DataOf(scope.subject).entries.size(), source, selection);
  NameSet globs;
  for (const std::string& name : names.dropped) globs.insert(GlobForDropped(name, names.kept));
  scope.ignore.insert(scope.ignore.end(), globs.begin(), globs.end());
  scope.keeps = KeeperOf(names, selection);
  return scope;
}

}  // namespace ckptest::detail::cli
