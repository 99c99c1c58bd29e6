#include "checks/lock/sketch_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "checks/lock/sketch_kernel_simd.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The format fixes which values are summed together, so vectors of any width give the same sums.
constexpr std::size_t kSignWords = 8;
using Floats = hn::CappedTag<float, 2 * kSignWords>;
using Words = hn::RebindToUnsigned<Floats>;

// Output number `n` of SplitMix64, seeded with 0.
HWY_INLINE std::uint64_t SplitMix(std::uint64_t n) {
  std::uint64_t z = n * 0x9E3779B97F4A7C15;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

struct BlockHash {
  // Value j is negated if bit 31 - j / 8 of word j % 8 is set: one shift readies the next 8 signs.
  // The second half is the first, shifted once.
  std::uint32_t signs[2 * kSignWords];
  std::size_t rotation;
};

HWY_INLINE void HashBlock(std::uint64_t block, BlockHash& hash) {
  HWY_UNROLL(4)
  for (std::size_t i = 0; i < 4; ++i) {
    const std::uint64_t bits = SplitMix(5 * block + 1 + i);
    hash.signs[2 * i] = static_cast<std::uint32_t>(bits);
    hash.signs[2 * i + 1] = static_cast<std::uint32_t>(bits >> 32);
  }
  for (std::size_t i = 0; hn::MaxLanes(Floats()) > kSignWords && i < kSignWords; ++i)
    hash.signs[kSignWords + i] = hash.signs[i] << 1;
  hash.rotation = SplitMix(5 * block + 5) >> 56;
}

HWY_INLINE hn::Vec<Floats> LoadValues(const float* in) { return hn::LoadU(Floats(), in); }

HWY_INLINE hn::Vec<Floats> LoadValues(const std::uint16_t* bf16) {
  const auto bits = hn::PromoteTo(Words(), hn::LoadU(hn::Rebind<std::uint16_t, Floats>(), bf16));
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(bits));
}

template <class Stored>
HWY_INLINE void AddVector(const Stored* in, float* slots, hn::Vec<Words>& signs,
                          hn::Vec<Floats>& squares) {
  const Floats d;
  const auto values = LoadValues(in);
  const auto flipped = hn::Xor(values, hn::And(hn::BitCast(d, signs), hn::SignBit(d)));
  hn::StoreU(hn::Add(hn::LoadU(d, slots), flipped), d, slots);
  squares = hn::Add(squares, hn::Mul(values, values));  // Not fused: not every CPU can.
  signs = hn::Lanes(d) > kSignWords ? hn::ShiftLeft<2>(signs) : hn::Add(signs, signs);
}

template <class Stored>
HWY_INLINE void AddBlock(const Stored* in, const BlockHash& hash, SketchGroupSums& sums) {
  const Floats d;
  float* slots = sums.slots.data() + hash.rotation;
  if (hn::Lanes(d) > kSignWords) {
    auto signs = hn::LoadU(Words(), hash.signs);
    auto low = hn::LoadU(d, sums.squares.data());
    auto high = hn::LoadU(d, sums.squares.data() + 16);
    for (std::size_t j = 0; j < kSketchBuckets; j += 32) {
      AddVector(in + j, slots + j, signs, low);
      AddVector(in + j + 16, slots + j + 16, signs, high);
    }
    hn::StoreU(low, d, sums.squares.data());
    return hn::StoreU(high, d, sums.squares.data() + 16);
  }
  for (std::size_t lane = 0; lane < kSignWords; lane += hn::Lanes(d)) {
    float* squares = sums.squares.data() + lane;
    auto signs = hn::LoadU(Words(), hash.signs + lane);
    auto squares0 = hn::LoadU(d, squares);
    auto squares1 = hn::LoadU(d, squares + 8);
    auto squares2 = hn::LoadU(d, squares + 16);
    auto squares3 = hn::LoadU(d, squares + 24);
    for (std::size_t j = lane; j < kSketchBuckets; j += 32) {
      AddVector(in + j, slots + j, signs, squares0);
      AddVector(in + j + 8, slots + j + 8, signs, squares1);
      AddVector(in + j + 16, slots + j + 16, signs, squares2);
      AddVector(in + j + 24, slots + j + 24, signs, squares3);
    }
    hn::StoreU(squares0, d, squares);
    hn::StoreU(squares1, d, squares + 8);
    hn::StoreU(squares2, d, squares + 16);
    hn::StoreU(squares3, d, squares + 24);
  }
}

template <class Stored>
void AddBlocksOf(const Stored* in, std::int64_t first, std::int64_t count, SketchGroupSums& sums) {
  // Hashing one block ahead hides the scalar work behind the vector work.
  BlockHash hashes[2];
  HashBlock(first, hashes[0]);
  for (std::int64_t i = 0; i < count; ++i) {
    HashBlock(first + i + 1, hashes[(i + 1) & 1]);
    AddBlock(in + i * kSketchBuckets, hashes[i & 1], sums);
  }
}

}  // namespace

void AddSketchBlocksKernel(DType dtype, const std::byte* values, std::int64_t first_block,
                           std::int64_t blocks, SketchGroupSums& sums) {
  if (dtype == DType::kBF16) {
    AddBlocksOf(reinterpret_cast<const std::uint16_t*>(values), first_block, blocks, sums);
  } else {
    AddBlocksOf(reinterpret_cast<const float*>(values), first_block, blocks, sums);
  }
}

}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(AddSketchBlocksKernel);

void AddSketchBlocks(DType dtype, const std::byte* values, std::int64_t first_block,
                     std::int64_t blocks, SketchGroupSums& sums) {
  HWY_DYNAMIC_DISPATCH(AddSketchBlocksKernel)(dtype, values, first_block, blocks, sums);
}

}  // namespace ckptest::detail
#endif
