// Judges each tensor, and each expert of a stack, beside its namesakes: the tensors whose names
// differ from its own only in the numbers of layers and experts. It keeps 16 bytes for each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// What a tensor is, as far as that decides how much it may differ from its namesakes.
enum class Kinship : char {
  kMatrix,        // It may not be zero, much larger or much smaller.
  kLooseMatrix,   // It may be smaller: an expert that is seldom chosen decays.
  kNarrowMatrix,  // So may one of 8 bits or fewer, whose scale lies elsewhere.
  kCodes,         // A matrix whose values have no size by themselves. It may not be zero.
  kGain,          // A norm's weight, or the like. It may not be zero or much larger.
  kScale,         // A weight's scales. They may not be much larger or much smaller.
  kLooseScale,    // An expert's, which may be smaller.
  kOther,         // A bias or an adapter's factor. It may not be much larger.
};

struct TensorLevels {
  Kinship kinship;
  std::vector<float> typical_peaks;  // One for each expert. 0 where there is none.
  float largest;                     // 0 only if the tensor is all zero.
  std::string_view unit = {};        // Tensors are compared only if they have the same.
};

struct Misfit {
  enum class Kind { kZero, kLarger, kSmaller };

  std::string name;
  Kind kind;
  std::vector<std::int64_t> experts = {};  // Empty unless only some of a stack are at fault.
  double peak = 0;                         // The typical one if it is larger, else the largest.
  double usual_peak = 0;                   // Of the median namesake; 0 if none was consulted.
  std::string usual_name = {};
};

class Namesakes {
 public:
  explicit Namesakes(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  // `index` is the tensor's place among the checkpoint's names.
  void Add(std::size_t index, const TensorLevels& levels);

  // Also every matrix that is all zero, unless it is meant to start so.
  std::vector<Misfit> FindMisfits() const;

 private:
  struct Member {
    std::uint32_t tensor;
    std::int32_t expert;  // -1 for a whole tensor.
    float typical;
    float largest;
  };
  struct Family {
    Kinship kinship;
    std::vector<Member> members;
  };
  using Members = std::vector<const Member*>;
  using Trait = std::function<bool(const Member&)>;

  static bool IsZero(const Member& member) { return member.largest == 0; }
  static Members MembersThat(const Family& family, const Trait& trait);
  const std::string& NameOf(const Member& member) const;
  static const Member* MedianOf(const Family& family);
  Members Strays(const Family& family, const Trait& is_odd) const;
  void Report(const Members& members, Misfit::Kind kind, const Member* usual,
              std::vector<Misfit>& misfits) const;
  void FindOddSizes(const Family& family, std::vector<Misfit>& misfits) const;
  void FindZeroGains(std::vector<Misfit>& misfits) const;
  void FindZeroMatrices(std::vector<Misfit>& misfits) const;

  const Checkpoint& checkpoint_;
  std::map<std::string, Family> families_;
};

}  // namespace ckptest::detail
