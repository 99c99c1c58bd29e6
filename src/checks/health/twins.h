// Distinct matrices, or experts of one stack, that have the same bytes. Fingerprints from the one
// pass name the candidates; only those are read again, to be sure.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "checks/health/profile.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

template <class Id>
struct Twin {
  Id copy;
  Id original;  // The first of those with these bytes.
};

// In order of `copy`. Experts in `ignored`, which is sorted, are left out.
std::vector<Twin<std::int64_t>> FindTwinExperts(const Tensor& stack,
                                                std::span<const std::uint64_t> fingerprints,
                                                std::span<const std::int64_t> ignored);

class TwinFinder {
 public:
  // In name order. `index` is its place among the names.
  void Add(std::size_t index, const TensorProfile& profile,
           std::span<const std::uint64_t> fingerprints);

  // Leaves out what is tied on purpose: embeddings and heads, and names that share their storage.
  std::vector<Twin<std::string>> Find(const Checkpoint& checkpoint) const;

 private:
  struct Candidate {
    std::uint64_t fingerprint;
    std::uint32_t index;
    bool is_table;
  };

  static std::vector<std::string> Untied(const Checkpoint& checkpoint,
                                         std::span<const Candidate> candidates);

  std::vector<Candidate> candidates_;
};

}  // namespace ckptest::detail
