#include "text/unicode.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <nlohmann/json.hpp>
#include <random>
#include <string>
#include <vector>

#include "text/text.h"

namespace ckptest::detail {
namespace {

using namespace std::string_literals;

// An opinion that owes nothing to ours.
bool JsonAcceptsText(const std::string& text) {
  try {
    return !nlohmann::json(text).dump().empty();
  } catch (const nlohmann::json::type_error&) {
    return false;
  }
}

TEST(Unicode, AgreesWithJsonOnWhatIsUtf8) {
  const std::string edges = "a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5\xff";
  std::mt19937 engine(1);
  int valid = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string text(1 + engine() % 4, ' ');
    for (char& byte : text) byte = edges[engine() % edges.size()];
    ASSERT_EQ(IsUtf8(text), JsonAcceptsText(text)) << Escape(text);
    ASSERT_TRUE(JsonAcceptsText(Escape(text)));
    ASSERT_EQ(ValidUtf8(text), IsUtf8(text) ? text : Escape(text));
    valid += IsUtf8(text) ? 1 : 0;
  }
  EXPECT_GT(valid, 100);
}

TEST(Unicode, CountsAStrayByteAsACharacter) {
  EXPECT_EQ(CountCharacters("aé€😀"), 4);
  EXPECT_EQ(CountCharacters("\xe2\x82z\xff"), 4);
  EXPECT_EQ(FirstCharacters("aé€😀", 3), "aé€");
  EXPECT_EQ(FirstCharacters("aé", 9), "aé");
  EXPECT_EQ(FirstCharacter("😀").code, U'😀');
  EXPECT_EQ(FirstCharacter("é\xff").code, U'é');
  EXPECT_FALSE(FirstCharacter("\xed\xa0\x80").code) << "a surrogate";
}

TEST(Unicode, ConvertsUtf16OfEitherOrder) {
  EXPECT_EQ(AsUtf8("\xff\xfe{\0\x3d\xd8\x00\xde"s), "{😀");
  EXPECT_EQ(AsUtf8("\0{\xd8\x3d\xde\x00"s), "{😀");
  EXPECT_EQ(AsUtf8("\xef\xbb\xbf{é"), "{é");
}

TEST(Unicode, BrokenUtf16StaysBroken) {
  for (const std::string& text : {"{\0\x3d\xd8"s, "{\0\x3d\xd8z\0"s, "{\0\x00\xde"s, "{\0z"s}) {
    EXPECT_EQ(AsUtf8(text), "{\xff");
  }
}

TEST(Unicode, ConvertsUtf32) {
  EXPECT_EQ(Utf32ToUtf8(U"aé€😀"), "aé€😀");
  for (const char32_t code : {0xD800, 0x110000, 0x4010000}) {
    EXPECT_FALSE(IsUtf8(Utf32ToUtf8({&code, 1})));
  }
}

TEST(Unicode, NarrowsToLatin1UpToACutCharacter) {
  std::vector<std::byte> bytes;
  EXPECT_EQ(Utf8ToLatin1("aÿ\xc3", bytes), 3);
  EXPECT_THAT(bytes, ::testing::ElementsAre(std::byte{'a'}, std::byte{0xff}));
  EXPECT_FALSE(Utf8ToLatin1("Ā", bytes));
  EXPECT_FALSE(Utf8ToLatin1("\xc3z", bytes));
}

}  // namespace
}  // namespace ckptest::detail
