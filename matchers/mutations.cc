#include "ckptest/matchers/mutations.h"

#include <algorithm>
#include <string_view>

#include "tensor/data.h"
#include "text/findings.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::string ListMutants(const std::vector<MutantOutcome>& outcomes, MutantOutcome::Fate fate,
                        std::string_view label) {
  std::string lines;
  for (const MutantOutcome& outcome : outcomes) {
    if (outcome.fate != fate) continue;
    const std::string note = outcome.note.empty() ? "" : Cat(" (", outcome.note, ")");
    lines += Line(Cat(label, ": ", Escape(outcome.name), note));
  }
  return lines;
}

// Tensors that are made on demand have no identity, and count as the same.
bool HoldSameTensor(const CheckpointEntry& left, const CheckpointEntry& right) {
  if (left.make || right.make) return left.make && right.make;
  if (left.table || right.table) return left.table == right.table && left.row == right.row;
  return &DataOf(left.tensor) == &DataOf(right.tensor);
}

}  // namespace

std::string MutatedPart(const Checkpoint& good, const Checkpoint& mutant) {
  std::vector<std::string> names;
  for (const CheckpointEntry& entry : DataOf(good).entries) {
    const CheckpointEntry* other = DataOf(mutant).Find(entry.name);
    if (other == nullptr || !HoldSameTensor(entry, *other)) names.push_back(entry.name);
  }
  return names.empty() ? "" : NamesText(names);
}

::testing::AssertionResult JudgeMutants(const std::vector<MutantOutcome>& outcomes) {
  const auto count = [&](MutantOutcome::Fate fate) {
    return std::ranges::count(outcomes, fate, &MutantOutcome::fate);
  };
  const std::int64_t rejected = count(MutantOutcome::kRejected);
  const std::int64_t tried = std::ssize(outcomes) - count(MutantOutcome::kNotTried);
  const std::string headline =
      tried == 0 ? "no mutation was tried, so nothing shows that the contract can fail"
                 : Cat("the contract rejects ", Count(rejected), " of ", Count(tried, "mutation"));
  return ::testing::AssertionResult(tried > 0 && rejected == tried)
         << headline << ListMutants(outcomes, MutantOutcome::kSurvived, "let through")
         << ListMutants(outcomes, MutantOutcome::kBroken, "could not be applied")
         << ListMutants(outcomes, MutantOutcome::kNotTried, "not tried, as it does not fit");
}

}  // namespace ckptest::detail
