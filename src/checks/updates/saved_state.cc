#include "checks/updates/saved_state.h"

#include <algorithm>
#include <utility>

#include "tensor/data.h"
#include "text/errors.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using nlohmann::json;

constexpr std::string_view kGroupsPrefix = "param_groups.";
constexpr std::string_view kStatePrefix = "state.";
constexpr std::string_view kTrainersOptimizer = "optimizer.pt";

// With flatten_optimizer_state_dict, each parameter is a group: "param_groups.fc.weight.lr".
bool IsFlattened(const json& value) {
  const auto& members = value.get_ref<const json::object_t&>();
  const auto first = members.lower_bound(std::string(kGroupsPrefix));
  return first != members.end() && first->first.starts_with(kGroupsPrefix);
}

// By the prefix that their tensors have.
void FindOptimizers(const json& value, const std::string& prefix,
                    std::map<std::string, const json*>& found) {
  if (value.is_object() && (value.contains("param_groups") || IsFlattened(value)))
    found.emplace(prefix, &value);
  if (!value.is_structured()) return;
  for (const auto& item : value.items()) {
    if (item.value().is_structured())
      FindOptimizers(item.value(), Cat(prefix, item.key(), '.'), found);
  }
}

void AddPlainField(SavedFields& fields, const std::string& key, const json& value) {
  if (!value.is_array()) {
    fields.plain.emplace(key, value);
    return;
  }
  for (const auto& item : value.items())
    fields.plain.emplace(Cat(key, '.', item.key()), item.value());
}

// "fc.weight" and "exp_avg" for "fc.weight.exp_avg". An item of a list keeps the list's name.
std::pair<std::string, std::string> OwnerAndField(std::string_view name) {
  std::size_t dot = name.rfind('.');
  const bool is_item =
      dot != name.npos && dot > 0 && name.find_first_not_of("0123456789", dot + 1) == name.npos;
  if (is_item) dot = name.rfind('.', dot - 1);
  if (dot == name.npos) return {"", std::string(name)};
  return {std::string(name.substr(0, dot)), std::string(name.substr(dot + 1))};
}

class SavedStateReader {
 public:
  SavedStateReader(const Checkpoint& run, std::string prefix)
      : run_(run),
        artifact_(*DataOf(run).artifacts[0]),
        prefix_(std::move(prefix)),
        saved_{artifact_.path, {}, {}} {}

  SavedState Read(const json& root) && {
    if (root.contains("param_groups")) {
      ReadNested(root);
    } else {
      ReadFlattened(root);
    }
    for (const std::string& name : artifact_.tensor_names) {
      if (name.starts_with(prefix_)) AddTensor(name);
    }
    return std::move(saved_);
  }

 private:
  void Require(bool holds, std::string_view part) const {
    if (holds) return;
    ThrowArtifactError(artifact_.path,
                       Cat("the optimizer's ", part, " are not as torch.optim saves them"));
  }

  std::vector<std::string> ListOf(const json& list, bool takes_numbers) const {
    Require(list.is_array(), "lists of parameters");
    std::vector<std::string> items;
    for (const json& item : list) {
      Require(item.is_string() || (takes_numbers && item.is_number_integer()),
              "lists of parameters");
      items.push_back(item.is_string() ? item.get<std::string>() : item.dump());
    }
    return items;
  }

  void ReadNested(const json& root) {
    const json& groups = root["param_groups"];
    Require(groups.is_array(), "param_groups");
    for (const json& fields : groups) {
      Require(fields.is_object() && fields.contains("params"), "param_groups");
      group_at_.emplace(Cat(saved_.groups.size()), saved_.groups.size());
      SavedGroup& group = saved_.groups.emplace_back();
      group.ids = ListOf(fields["params"], /*takes_numbers=*/true);
      // DCP's get_state_dict puts names in place of the numbers.
      if (!group.ids.empty() && fields["params"][0].is_string()) {
        group.names = group.ids;
      } else if (fields.contains("param_names")) {
        group.names = ListOf(fields["param_names"], /*takes_numbers=*/false);
        Require(group.names.size() == group.ids.size(), "param_names");
      }
      for (const auto& field : fields.items()) AddSetting(group, field.key(), field.value());
    }
    if (!root.contains("state") || !root["state"].is_structured()) return;
    for (const auto& state : root["state"].items()) {
      for (const auto& field : state.value().items()) {
        AddPlainField(saved_.by_id[state.key()], field.key(), field.value());
      }
    }
  }

  void ReadFlattened(const json& root) {
    for (const auto& item : root.items()) {
      const std::string_view key = item.key();
      const auto [owner, field] = OwnerAndField(key.substr(key.find('.') + 1));
      if (key.starts_with(kStatePrefix)) AddPlainField(saved_.by_id[owner], field, item.value());
      if (!key.starts_with(kGroupsPrefix)) continue;
      const auto [place, is_new] = group_at_.emplace(owner, saved_.groups.size());
      if (is_new) saved_.groups.push_back({{owner}, {owner}, {}});
      AddSetting(saved_.groups[place->second], field, item.value());
    }
  }

  static void AddSetting(SavedGroup& group, const std::string& key, const json& value) {
    if (key != "params" && key != "param_names") AddPlainField(group.settings, key, value);
  }

  void AddTensor(const std::string& name) {
    const std::string_view rest = std::string_view(name).substr(prefix_.size());
    if (!rest.starts_with(kStatePrefix) && !rest.starts_with(kGroupsPrefix)) return;
    // Without its moments, a parameter would be taken for one that has had no step.
    if (!run_.contains(name)) {
      throw UsageError(
          Cat("SavedOptimizer::From needs the whole optimizer, and a view has left out or renamed ",
              Quoted(name), "; give it the checkpoint as it was opened"));
    }
    const auto [owner, field] = OwnerAndField(rest.substr(rest.find('.') + 1));
    const bool is_state = rest.starts_with(kStatePrefix);
    Require(is_state || group_at_.contains(owner), "param_groups");
    SavedFields& fields =
        is_state ? saved_.by_id[owner] : saved_.groups[group_at_.at(owner)].settings;
    fields.plain.erase(field);  // In a list, the metadata has a null in its place.
    fields.tensors.emplace(field, run_.at(name));
  }

  const Checkpoint& run_;
  const Artifact& artifact_;
  std::string prefix_;
  SavedState saved_;
  std::map<std::string, std::size_t> group_at_;  // By the key that its settings have.
};

}  // namespace

SavedState ReadSavedState(const Checkpoint& run, std::string_view key) {
  if (DataOf(run).artifacts.empty()) {
    throw UsageError("SavedOptimizer::From needs a checkpoint that was opened from a file");
  }
  const Artifact& artifact = *DataOf(run).artifacts[0];
  const json metadata = artifact.metadata ? artifact.metadata() : json();
  std::map<std::string, const json*> found;
  FindOptimizers(metadata, "", found);

  const std::string prefix = Cat(key, key.empty() || key.ends_with('.') ? "" : ".");
  if (found.contains(prefix)) return SavedStateReader(run, prefix).Read(*found.at(prefix));
  if (found.empty() && std::ranges::count(artifact.unopened, kTrainersOptimizer) > 0) {
    return ReadSavedState(Checkpoint::Open(artifact.path / kTrainersOptimizer), key);
  }
  std::vector<std::string> keys;
  for (const auto& [other, root] : found)
    keys.push_back(Cat('"', other.substr(0, other.size() - 1), '"'));
  throw UsageError(Cat(PathText(artifact.path), " has no optimizer ",
                       key.empty() ? "at its top level" : "under the key " + Quoted(key),
                       keys.empty()
                           ? ": nothing in it has param_groups, as an optimizer's state_dict() does"
                           : "; give the key " + NamesText(keys)));
}

}  // namespace ckptest::detail
