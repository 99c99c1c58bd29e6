#include "tensor/transpose.h"

#include <algorithm>
#include <random>
#include <vector>

#include "support/testing.h"

namespace ckptest::test {
namespace {

// The matrices start at odd addresses and have gaps between their rows, which must stay untouched.
TEST(Transposer, MovesEachElementAndNothingElse) {
  std::mt19937 random(1);
  for (const std::int64_t width : {1, 2, 4, 8}) {
    for (const std::int64_t rows : {1, 3, 16, 37}) {
      for (const std::int64_t columns : {1, 2, 16, 67}) {
        const std::int64_t in_pitch = columns * width + 3, out_pitch = rows * width + 5;
        std::vector<std::byte> in(1 + (rows - 1) * in_pitch + columns * width);
        for (std::byte& byte : in) byte = static_cast<std::byte>(random());
        const std::vector<std::byte> blank(1 + columns * out_pitch, std::byte{0xAA});
        std::vector<std::byte> expected = blank;
        for (std::int64_t i = 0; i < rows; ++i) {
          for (std::int64_t j = 0; j < columns; ++j) {
            std::copy_n(&in[1 + i * in_pitch + j * width], width,
                        &expected[1 + j * out_pitch + i * width]);
          }
        }
        ForEachSimdTarget([&] {
          std::vector<std::byte> out = blank;
          detail::TransposerFor(width)(rows, columns, &in[1], in_pitch, &out[1], out_pitch);
          EXPECT_TRUE(out == expected) << rows << " x " << columns << " of " << width << " bytes";
        });
      }
    }
  }
}

}  // namespace
}  // namespace ckptest::test
