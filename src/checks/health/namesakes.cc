#include "checks/health/namesakes.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "checks/health/name_parts.h"
#include "checks/health/zero_starts.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

// Whether a typical peak is too large beside the usual one.
bool IsFarLarger(Kinship kinship, double peak, double usual) {
  const auto reaches = [&](double ratio, double floor) {
    return peak >= ratio * usual && peak >= floor;
  };
  switch (kinship) {
    case Kinship::kMatrix:
    case Kinship::kLooseMatrix:
      // The second limit is for 8-bit codes among weights that are rather large themselves.
      return reaches(256, 1) || reaches(32, 16);
    case Kinship::kNarrowMatrix:
      return reaches(256, 1);
    case Kinship::kScale:
    case Kinship::kLooseScale:
      return reaches(512, 0);
    case Kinship::kCodes:
      return false;
    default:
      return reaches(512, 64);
  }
}

// If most of a matrix's rows have decayed, its typical peak is small, but its largest value is not.
bool IsFarSmaller(double peak, double largest, double usual) {
  return peak > 0 && 256 * peak <= usual && 16 * largest <= usual;
}

bool IsKinshipOfMatrices(Kinship kinship) {
  return kinship == Kinship::kMatrix || kinship == Kinship::kLooseMatrix ||
         kinship == Kinship::kNarrowMatrix || kinship == Kinship::kCodes;
}

// Trained matrices have typical peaks above this. Below it, they have only just left zero.
constexpr double kLeastPeakOfAMatrix = 1e-3;

// Norms that start at zero, or that store their weight less one, are this small at first.
constexpr double kLeastPeakOfAGain = 0.05;

bool IsNameOfNorm(std::string_view name) {
  const NameEnding ending = EndingOfName(name);
  NameWords words(ending.module);
  words.Append(ending.parameter);
  return words.HasAny({"norm ", " ln ", " bn "});
}

}  // namespace

const std::string& Namesakes::NameOf(const Member& member) const {
  return DataOf(checkpoint_).entries[member.tensor].name;
}

void Namesakes::Add(std::size_t index, const TensorLevels& levels) {
  std::string key = PatternOfName(DataOf(checkpoint_).entries[index].name).text;
  key += static_cast<char>(levels.kinship);
  key += levels.unit;

  Family& family = families_.try_emplace(std::move(key), Family{levels.kinship, {}}).first->second;
  const auto tensor = static_cast<std::uint32_t>(index);
  if (levels.largest == 0) return family.members.push_back({tensor, -1, 0, 0});
  const bool is_stack = levels.typical_peaks.size() > 1;
  for (std::int32_t i = 0; i < std::ssize(levels.typical_peaks); ++i) {
    family.members.push_back({tensor, is_stack ? i : -1, levels.typical_peaks[i], levels.largest});
  }
}

Namesakes::Members Namesakes::MembersThat(const Family& family, const Trait& trait) {
  Members found;
  for (const Member& member : family.members) {
    if (trait(member)) found.push_back(&member);
  }
  return found;
}

// Null if no member has a size. Of two middle members, it is the one more likely to be sound.
const Namesakes::Member* Namesakes::MedianOf(const Family& family) {
  Members sized = MembersThat(family, [](const Member& member) { return member.typical > 0; });
  if (sized.empty()) return nullptr;
  std::ranges::stable_sort(sized, {}, &Member::typical);
  const Member* lower = sized[(sized.size() - 1) / 2];
  const bool is_too_small =
      IsKinshipOfMatrices(family.kinship) && lower->typical < kLeastPeakOfAMatrix;
  return is_too_small ? sized[sized.size() / 2] : lower;
}

// The odd members that no design explains. One does if they are odd in every layer: all members
// are, or all that have the same inner number, as the last norm of each residual block has.
Namesakes::Members Namesakes::Strays(const Family& family, const Trait& is_odd) const {
  Members odd = MembersThat(family, is_odd);
  if (odd.empty() || odd.size() == family.members.size()) return {};

  struct Tally {
    std::size_t members = 0;
    std::size_t odd = 0;
  };
  std::map<std::pair<std::size_t, std::string_view>, Tally> by_inner_number;
  for (const Member& member : family.members) {
    const std::vector<std::string_view> numbers = PatternOfName(NameOf(member)).numbers;
    for (std::size_t i = 1; i < numbers.size(); ++i) {
      Tally& tally = by_inner_number[{i, numbers[i]}];
      ++tally.members;
      tally.odd += is_odd(member) ? 1 : 0;
    }
  }
  std::erase_if(odd, [&](const Member* member) {
    const std::vector<std::string_view> numbers = PatternOfName(NameOf(*member)).numbers;
    for (std::size_t i = 1; i < numbers.size(); ++i) {
      const Tally& tally = by_inner_number[{i, numbers[i]}];
      if (tally.odd > 1 && tally.odd == tally.members) return true;
    }
    return false;
  });
  return odd;
}

void Namesakes::Report(const Members& members, Misfit::Kind kind, const Member* usual,
                       std::vector<Misfit>& misfits) const {
  const Member* previous = nullptr;
  for (const Member* member : members) {
    if (previous == nullptr || previous->tensor != member->tensor) {
      const double peak = kind == Misfit::Kind::kLarger ? member->typical : member->largest;
      misfits.push_back({NameOf(*member), kind, {}, peak});
      if (usual != nullptr) {
        misfits.back().usual_peak = usual->typical;
        misfits.back().usual_name = NameOf(*usual);
      }
    }
    if (member->expert >= 0) misfits.back().experts.push_back(member->expert);
    previous = member;
  }
}

void Namesakes::FindOddSizes(const Family& family, std::vector<Misfit>& misfits) const {
  const Member* usual = family.members.size() < 2 ? nullptr : MedianOf(family);
  if (usual == nullptr) return;
  const auto is_larger = [&](const Member& member) {
    return IsFarLarger(family.kinship, member.typical, usual->typical);
  };
  Report(MembersThat(family, is_larger), Misfit::Kind::kLarger, usual, misfits);

  const bool has_least_size =
      family.kinship == Kinship::kScale ||
      (family.kinship == Kinship::kMatrix && usual->typical >= kLeastPeakOfAMatrix);
  // The children of a Sequential have different jobs, and the last may have started at zero.
  if (!has_least_size || PatternOfName(NameOf(*usual)).has_nameless_module) return;
  const auto is_smaller = [&](const Member& member) {
    return IsFarSmaller(member.typical, member.largest, usual->typical);
  };
  Report(Strays(family, is_smaller), Misfit::Kind::kSmaller, usual, misfits);
}

void Namesakes::FindZeroGains(std::vector<Misfit>& misfits) const {
  Members small_norms;  // One for each family.
  const Member* norm_of_a_layer = nullptr;
  for (const auto& [key, family] : families_) {
    if (family.kinship != Kinship::kGain) continue;
    const Member* usual = MedianOf(family);
    const bool is_small = usual == nullptr || usual->typical < kLeastPeakOfAGain;
    if (!is_small) Report(Strays(family, IsZero), Misfit::Kind::kZero, usual, misfits);
    const std::string& name = NameOf(family.members[0]);
    if (!IsNameOfNorm(name)) continue;
    if (is_small) {
      small_norms.push_back(family.members.data());
    } else if (IsNumberedName(name)) {
      norm_of_a_layer = usual;
    }
  }
  // The last norm of a model has no namesakes. It stands out if no other kind of norm is near zero.
  if (small_norms.size() == 1 && norm_of_a_layer != nullptr && IsZero(*small_norms[0]) &&
      PatternOfName(NameOf(*small_norms[0])).numbers.empty()) {
    Report(small_norms, Misfit::Kind::kZero, norm_of_a_layer, misfits);
  }
}

void Namesakes::FindZeroMatrices(std::vector<Misfit>& misfits) const {
  // The zero matrices of one family.
  struct Start {
    Members zeros;
    ZeroStart how;
  };
  std::vector<Start> starts;
  for (const auto& [key, family] : families_) {
    if (!IsKinshipOfMatrices(family.kinship)) continue;
    Members zeros = MembersThat(family, IsZero);
    if (zeros.empty()) continue;
    const bool is_regular = Strays(family, IsZero).empty();
    const ZeroStart how = is_regular ? ZeroStartOfProjection(NameOf(*zeros[0])) : ZeroStart::kNever;
    starts.push_back({std::move(zeros), how});
  }
  if (starts.empty()) return;

  // One matrix alone does not show that a model is untrained, if others like it have been trained.
  const bool is_trained = std::ranges::any_of(families_, [&](const auto& entry) {
    const Family& family = entry.second;
    return IsKinshipOfMatrices(family.kinship) && family.members.size() > 1 &&
           std::ranges::none_of(family.members, IsZero) &&
           ZeroStartOfProjection(NameOf(family.members[0])) == ZeroStart::kByDesign;
  });
  const bool is_at_start = std::ranges::any_of(starts, [&](const Start& start) {
    return start.how == ZeroStart::kByDesign && (start.zeros.size() > 1 || !is_trained);
  });
  for (const Start& start : starts) {
    if (start.how != ZeroStart::kNever && is_at_start) continue;
    Report(start.zeros, Misfit::Kind::kZero, nullptr, misfits);
  }
}

std::vector<Misfit> Namesakes::FindMisfits() const {
  std::vector<Misfit> misfits;
  FindZeroMatrices(misfits);
  FindZeroGains(misfits);
  for (const auto& [key, family] : families_) FindOddSizes(family, misfits);
  return misfits;
}

}  // namespace ckptest::detail
