// The two layouts of rotary embeddings: each head's rows in two halves, as Hugging Face has them,
// or in interleaved pairs, as GGUF has them.
#include <array>

#include "diagnosis/causes.h"
#include "diagnosis/rearrangement.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kLargestHead = 256;

// Each gives the row of the reference that is found at `row`, among `rotary` rows.
std::int64_t HalvesToPairs(std::int64_t row, std::int64_t rotary) {
  return row % 2 * (rotary / 2) + row / 2;
}
std::int64_t PairsToHalves(std::int64_t row, std::int64_t rotary) {
  return row % (rotary / 2) * 2 + row / (rotary / 2);
}
template <auto kPermute>
std::int64_t PermutedTwice(std::int64_t row, std::int64_t rotary) {
  return kPermute(kPermute(row, rotary), rotary);
}

struct RopeDirection {
  std::string_view text;
  std::int64_t (*source)(std::int64_t row, std::int64_t rotary);
};

constexpr std::array<RopeDirection, 4> kRopeDirections = {{
    {"from halves to pairs", HalvesToPairs},
    {"from pairs to halves", PairsToHalves},
    {"twice from halves to pairs", PermutedTwice<HalvesToPairs>},
    {"twice from pairs to halves", PermutedTwice<PairsToHalves>},
}};

// Some models rotate only the first `rotary` rows of each head.
Rearrangement RopePermutation(const SliceAxis& axis, std::int64_t head, std::int64_t rotary,
                              const RopeDirection& direction) {
  const std::string partly = rotary < head ? Cat(", of which ", rotary, " rotate") : "";
  Rearrangement permutation = axis.Moved(
      Cat(axis.noun, " are RoPE-permuted ", direction.text, " (head size ", head, partly, ")"),
      [=, source = direction.source](std::int64_t row) {
        const std::int64_t in_head = row % head;
        return in_head < rotary ? row - in_head + source(in_head, rotary) : row;
      });
  if (axis.noun == "rows") {  // In a fused matrix, the heads of v stay as they are.
    permutation.part_elements = head * axis.inner;
    permutation.parts = "heads";
  }
  return permutation;
}

}  // namespace

void TryRopePermuted(Inquiry& inquiry) {
  if (!MayBeRearranged(inquiry)) return;
  std::vector<SliceAxis> axes = SliceAxes(inquiry.suspect().reference.shape());
  // Experts that are dealt out to two ranks in turn move as a head's rows do.
  if (axes.size() > 2 && axes[0].extent > 1 && axes[1].extent > 1) axes.pop_back();
  std::vector<Rearrangement> candidates;
  for (const int fraction : {1, 2, 4}) {
    for (const RopeDirection& direction : kRopeDirections) {
      for (const SliceAxis& axis : axes) {
        for (const std::int64_t head : DivisorsUpTo(axis.extent, kLargestHead)) {
          const std::int64_t rotary = head / fraction;
          if (head % (2 * fraction) != 0 || rotary < (fraction == 1 ? 4 : 8)) continue;
          candidates.push_back(RopePermutation(axis, head, rotary, direction));
        }
      }
    }
  }
  TryRearrangements(inquiry, Cause::kRopePermuted, candidates);
}

}  // namespace ckptest::detail
