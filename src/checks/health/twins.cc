#include "checks/health/twins.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "checks/health/name_parts.h"
#include "measure/tensor_digests.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

// Smaller matrices are often fixed filters, of which each layer has a copy.
constexpr std::int64_t kSmallestTwin = 64;

template <class Id>
std::vector<Twin<Id>> ConfirmTwins(const std::vector<Id>& ids,
                                   const std::function<Tensor(const Id&)>& tensor_of) {
  const std::vector<std::string> digests =
      Sha256OfEach(ids.size(), [&](std::size_t i) { return tensor_of(ids[i]); });
  std::map<std::string, Id> originals;
  std::vector<Twin<Id>> twins;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const auto [original, is_new] = originals.try_emplace(digests[i], ids[i]);
    if (!is_new) twins.push_back({ids[i], original->second});
  }
  return twins;
}

}  // namespace

std::vector<Twin<std::int64_t>> FindTwinExperts(const Tensor& stack,
                                                std::span<const std::uint64_t> fingerprints,
                                                std::span<const std::int64_t> ignored) {
  std::map<std::uint64_t, int> uses;
  for (const std::uint64_t fingerprint : fingerprints) ++uses[fingerprint];
  std::vector<std::int64_t> candidates;
  for (std::int64_t expert = 0; expert < std::ssize(fingerprints); ++expert) {
    if (uses[fingerprints[expert]] > 1 && !std::ranges::binary_search(ignored, expert)) {
      candidates.push_back(expert);
    }
  }
  return ConfirmTwins<std::int64_t>(
      candidates, [&](std::int64_t expert) { return stack.Slice(0, expert, expert + 1); });
}

void TwinFinder::Add(std::size_t index, const TensorProfile& profile,
                     std::span<const std::uint64_t> fingerprints) {
  if (!profile.is_matrix || profile.is_copy || profile.values < kSmallestTwin) return;
  const std::uint64_t fingerprint = std::reduce(fingerprints.begin(), fingerprints.end());
  candidates_.push_back(
      {fingerprint, static_cast<std::uint32_t>(index), profile.role == TensorRole::kTable});
}

std::vector<std::string> TwinFinder::Untied(const Checkpoint& checkpoint,
                                            std::span<const Candidate> candidates) {
  // A head goes by many names, but has no number as a layer's weights do.
  const bool has_table = std::ranges::any_of(candidates, &Candidate::is_table);
  bool table_kept = false;
  std::map<std::pair<const File*, std::int64_t>, std::string> stored_as;
  std::vector<std::string> names;
  for (const Candidate& candidate : candidates) {
    const std::string& name = DataOf(checkpoint).entries[candidate.index].name;
    const bool tied = candidate.is_table || (has_table && !IsNumberedName(name));
    if (tied && std::exchange(table_kept, true)) continue;

    const Tensor tensor = checkpoint.at(name);
    if (const std::optional<Origin>& origin = DataOf(tensor).origin; origin && origin->offset) {
      const auto first = stored_as.try_emplace({origin->file.get(), *origin->offset}, origin->name);
      // One stored name that a view shows twice is no tie.
      if (first.first->second != origin->name) continue;
    }
    names.push_back(name);
  }
  return names;
}

std::vector<Twin<std::string>> TwinFinder::Find(const Checkpoint& checkpoint) const {
  std::vector<Candidate> sorted = candidates_;
  std::ranges::stable_sort(sorted, {}, &Candidate::fingerprint);
  std::map<std::tuple<std::uint64_t, DType, Shape>, std::vector<Candidate>> alike;
  for (std::size_t at = 0; at < sorted.size(); ++at) {
    const Candidate& candidate = sorted[at];
    const auto matches = [&](std::size_t other) {
      return other < sorted.size() && sorted[other].fingerprint == candidate.fingerprint;
    };
    if (!matches(at - 1) && !matches(at + 1)) continue;
    const Tensor tensor = DataOf(checkpoint).entries[candidate.index].Resolve();
    alike[{candidate.fingerprint, tensor.dtype(), tensor.shape()}].push_back(candidate);
  }
  std::vector<Twin<std::string>> twins;
  for (const auto& [key, candidates] : alike) {
    if (candidates.size() < 2) continue;
    const std::vector<std::string> names = Untied(checkpoint, candidates);
    if (names.size() < 2) continue;
    const auto at = [&](const std::string& name) { return checkpoint.at(name); };
    for (auto& twin : ConfirmTwins<std::string>(names, at)) twins.push_back(std::move(twin));
  }
  return twins;
}

}  // namespace ckptest::detail
