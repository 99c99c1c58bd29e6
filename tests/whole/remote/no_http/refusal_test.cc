#include "support/testing.h"

namespace ckptest::test {
namespace {

TEST(WithoutLibcurl, AUrlThrowsAndNamesTheOption) {
  EXPECT_THAT([] { Checkpoint::Open("hf://me/model"); },
              ThrowsWith<IoError>("hf://me/model: ", "-DCKPTEST_REMOTE=ON"));
  EXPECT_THAT([] { Checkpoint::Open("https://127.0.0.1/a.gguf?key=1"); },
              ThrowsWith<IoError>("https://127.0.0.1/a.gguf: ", "-DCKPTEST_REMOTE=ON"));
}

}  // namespace
}  // namespace ckptest::test
