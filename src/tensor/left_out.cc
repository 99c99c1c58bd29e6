#include "tensor/left_out.h"

#include <algorithm>
#include <vector>

#include "tensor/data.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {

std::string LeftOutText(const Checkpoint& checkpoint) {
  constexpr std::size_t kMostGroups = 8;
  const auto& artifacts = DataOf(checkpoint).artifacts;
  std::vector<std::string> clauses;
  const auto add = [&](const std::string& clause) {
    if (std::find(clauses.begin(), clauses.end(), clause) == clauses.end())
      clauses.push_back(clause);
  };
  for (const auto& artifact : artifacts) {
    const std::string path = artifacts.size() > 1 ? PathText(artifact->path) : "";
    if (!artifact->part_of.empty()) {
      add(Cat(path.empty() ? "the file" : path, " is ", artifact->part_of));
    }
    if (!artifact->unopened.empty()) {
      add(Cat("not opened", path.empty() ? "" : " in ", path, ": ",
              NamesText(artifact->unopened, kMostGroups)));
    }
  }
  return Join(clauses, "; ");
}

}  // namespace ckptest::detail
