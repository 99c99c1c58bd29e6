// Visits a saved object as a tree, depth first and without recursion. A value that is referred to
// twice is visited twice, and a reference back to an enclosing value is a plain None.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "formats/pytorch/saved_object.h"
#include "formats/pytorch/walk_budget.h"

namespace ckptest::detail {

// Where the walk is. The views are valid during the call.
struct TreePlace {
  std::string_view name;  // The keys from the root, joined with dots.
  std::string_view key;   // The last of them.
  bool in_metadata = true;
  bool in_state = true;  // Whether a strict load would count it as an entry.
  std::optional<std::int64_t> module_version = {};
  bool in_module = false;
};

class TreeVisitor {
 public:
  virtual ~TreeVisitor() = default;

  virtual void OnPlain(const TreePlace& place, pickle::Value value) = 0;
  virtual void OnTensor(const TreePlace& place, pickle::Value value) = 0;
  virtual void Enter(const TreePlace& place, bool is_array) = 0;
  virtual void Leave() = 0;
};

struct RootNames {
  std::string itself;  // What the saved object is called if it is a single value.
  std::string prefix;  // What the names inside it start with.
};

// Throws ArtifactError past options.max_nesting, or when the budget is spent.
void WalkSavedObject(const SavedObject& saved, const RootNames& names, const OpenOptions& options,
                     WalkBudget& budget, TreeVisitor& visitor);

}  // namespace ckptest::detail
