#include "ckptest/json.h"

#include <array>
#include <cmath>
#include <map>

#include "support/testing.h"

namespace ckptest::test {
namespace {

using nlohmann::json;
using ::testing::_;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Not;

json ReadJsonText(std::string_view text) { return ReadJson(TempDir().Write("file.json", text)); }

std::string Utf16Bytes(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(unit >> (big_endian ? 8 : 0));
    bytes += static_cast<char>(unit >> (big_endian ? 0 : 8));
  }
  return bytes;
}

TEST(ReadJson, ReadsWhatEditorsAndShellsSave) {
  const json expected = {{"größe", "层😀"}};
  EXPECT_EQ(ReadJsonText("\xEF\xBB\xBF{\r\n\t\"größe\": \"层😀\"\r\n}\r\n\r\n"), expected);
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(ReadJsonText(Utf16Bytes(u"\uFEFF{\"größe\": \"层😀\"}", big_endian)), expected);
    EXPECT_EQ(ReadJsonText(Utf16Bytes(u"{\"größe\": \"层😀\"}", big_endian)), expected);
  }
}

TEST(ReadJson, ReadsPythonsNonFiniteNumbersAndLeavesLookalikesAlone) {
  const json read = ReadJsonText(R"([NaN,Infinity, -Infinity, 0E0, 0E000000, 1E2, "a\" NaN E"])");
  EXPECT_TRUE(std::isnan(read[0].get<double>()));
  EXPECT_EQ(json(read.begin() + 1, read.end()),
            json({HUGE_VAL, -HUGE_VAL, 0.0, 0.0, 100.0, "a\" NaN E"}));
  for (const char* broken : {"[1NaN]", "[NaN1]", "[-NaN]", "[nan]", "[Infinit]", "{NaN: 1}"}) {
    EXPECT_THAT([&] { ReadJsonText(broken); }, ThrowsWith<ArtifactError>("invalid JSON")) << broken;
  }
}

TEST(ReadJson, SaysWhereAndWhyItIsBroken) {
  const std::pair<std::string, std::string> cases[] = {
      {"{\n  \"a\": NaN,\n}", "invalid JSON at line 3, column 1: unexpected '}'"},
      {"[Infinity, x]", "invalid JSON at line 1, column 12: invalid literal"},
      {"{\"a\": [1,", "truncated JSON at line 1, column 10: unexpected end of input"},
      {"{} {}", "invalid JSON at line 1, column 4"},
      {std::string("{} \0{}", 6), "invalid JSON at line 1, column 4: a NUL byte"},
      {"\"gr\xF6\xDF\"", "UTF-8"},
      {Utf16Bytes(u"\"\xD800\"", false), "UTF-8"},
      {"[1e999]", "number overflow"},
      {R"({"a": {"b": 1, "b": 2}})", R"(duplicate key "b")"},
      {std::string(100'000, '['), "OpenOptions::max_nesting"},
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"<html>", "web page"},
  };
  for (const auto& broken : cases) {
    EXPECT_THAT([&] { ReadJsonText(broken.first); },
                ThrowsWith<ArtifactError>("file.json: ", broken.second));
  }
}

const json kReport = {
    {"run", {{"samples", 7}, {"name", "ab"}, {"times", {1.5, 2}}, {"a/b", nullptr}}}};

TEST(JsonAt, HandsTheValueToTheMatcher) {
  EXPECT_THAT(kReport, AllOf(JsonAt<int>("/run/samples", Ge(7)), JsonAt<double>("/run/times/1", 2),
                             JsonAt<std::string>("/run/name", "ab"), JsonAt("/run/a~1b"),
                             JsonAt<std::vector<double>>("/run/times", ElementsAre(1.5, 2)),
                             JsonAt("/run", JsonAt<int>("/samples", 7)), JsonAt("", kReport)));
  EXPECT_EQ(Rejection(kReport, JsonAt<int>("/run/samples", Ge(8))),
            R"(whose value at "/run/samples" is 7)");
}

TEST(JsonAt, DescribesItself) {
  const auto matcher = JsonAt<int>("/n", Ge(7));
  EXPECT_EQ(::testing::DescribeMatcher<const json&>(matcher),
            R"(has a value at "/n" that is >= 7)");
  EXPECT_EQ(::testing::DescribeMatcher<const json&>(matcher, true),
            R"(has no value at "/n" that is >= 7)");
}

TEST(JsonAt, AnAbsentPathFailsAndSaysWhatIsThere) {
  const auto absent = [](const char* pointer) { return Rejection(kReport, JsonAt(pointer)); };
  EXPECT_EQ(absent("/run/size/x"),
            R"(which has nothing at "/run/size/x": "/run" has only a/b, name, samples, times)");
  EXPECT_EQ(absent("/runs"), R"(which has nothing at "/runs": the document has only run)");
  EXPECT_THAT(absent("/run/samples/0"), HasSubstr(R"("/run/samples" is 7)"));
  for (const char* pointer : {"/run/times/2", "/run/times/-", "/run/times/x", "/run/times/01",
                              "/run/times/99999999999999999999999"}) {
    EXPECT_THAT(absent(pointer), HasSubstr(R"("/run/times" is an array of 2 items)"));
  }
  json wide = {{"hidden_size", 1}};
  for (int i = 0; i < 20; ++i) wide[std::string(i + 1, 'x')] = i;
  EXPECT_THAT(Rejection(wide, JsonAt("/hiden_size")), HasSubstr("hidden_size"));
}

TEST(JsonAt, AWrongTypeFailsAndSaysWhatIsThere) {
  EXPECT_EQ(Rejection(kReport, JsonAt<int>("/run/name")),
            R"(whose value at "/run/name" is "ab", which is not a 32-bit integer)");
  EXPECT_THAT(Rejection(kReport, JsonAt<bool>("/run/samples")), HasSubstr("is not a bool"));
  EXPECT_THAT(Rejection(kReport, JsonAt<std::string>("/run/a~1b", Not("x"))),
              HasSubstr("is null, which is not a string"));
}

template <class T>
bool ReadsAs(const char* text) {
  return ::testing::Value(ReadJsonText(text), JsonAt<T>("", _));
}

TEST(JsonAt, NarrowsNothing) {
  for (const char* text : {"2147483647", "-2147483648", "7.0", "1e3"}) {
    EXPECT_TRUE(ReadsAs<int>(text)) << text;
  }
  for (const char* text : {"2147483648", "-2147483649", "1099511627776", "1.5", "1e30", "true",
                           "NaN", "Infinity", "\"7\""}) {
    EXPECT_FALSE(ReadsAs<int>(text)) << text;
  }
  EXPECT_FALSE(ReadsAs<unsigned>("-1"));
  EXPECT_TRUE(ReadsAs<std::uint64_t>("18446744073709551615"));
  EXPECT_FALSE(ReadsAs<std::uint64_t>("18446744073709551616"));
  EXPECT_FALSE(ReadsAs<std::int64_t>("9223372036854775808"));
  for (const char* text : {"0.1", "0", "-16777216", "1099511627776", "NaN", "-Infinity"}) {
    EXPECT_TRUE(ReadsAs<float>(text)) << text;
  }
  for (const char* text : {"1e39", "1e-50", "16777217", "-16777217", "false"}) {
    EXPECT_FALSE(ReadsAs<float>(text)) << text;
  }
  EXPECT_FALSE(ReadsAs<double>("9007199254740993"));
}

TEST(JsonAt, NarrowsNothingInsideContainers) {
  using Counts = std::map<std::string, std::vector<int>>;
  EXPECT_TRUE(ReadsAs<Counts>(R"({"a": [1, 2], "b": []})"));
  EXPECT_FALSE(ReadsAs<Counts>(R"({"a": [1, 2.5]})"));
  EXPECT_FALSE(ReadsAs<std::vector<int>>("1"));
  EXPECT_TRUE(ReadsAs<std::vector<json>>("[1, [], {}]"));
  EXPECT_TRUE(ReadsAs<std::vector<std::string>>(R"(["a"])"));
  EXPECT_TRUE((ReadsAs<std::pair<int, bool>>("[1, true]")));
  EXPECT_FALSE((ReadsAs<std::array<int, 2>>("[1, 2, 3]")));
}

TEST(JsonAt, AMalformedPointerIsMisuse) {
  EXPECT_THAT([] { return JsonAt("run/samples"); },
              ThrowsWith<UsageError>("\"run/samples\" is not a JSON pointer"));
}

TEST(PrintingJson, ShowsASmallValueWhole) {
  EXPECT_EQ(::testing::PrintToString(json{{"a", {1, 2.5, std::nan("")}}, {"b\n", "\xFF"}}),
            R"({"a": [1, 2.5, NaN], "b\n": "\xff"})");
}

TEST(PrintingJson, KeepsALargeValueToAFewLines) {
  const json large = {{"tokens", std::vector<std::string>(150'000, "token")},
                      {"version", 3},
                      {"zeros", std::string(100'000, '0')}};
  const std::string text = ::testing::PrintToString(large);
  EXPECT_LT(text.size(), 700);
  EXPECT_THAT(text, AllOf(HasSubstr("\"token\", ... 149,9"), HasSubstr(R"("version": 3)")));
}

TEST(JsonEq, ListsEachPointerThatDiffers) {
  const auto saved =
      nlohmann::json::parse(R"({"groups": [{"lr": 0.03, "a/b": true}], "step": 7, "gone": null})");
  const auto resumed =
      nlohmann::json::parse(R"({"groups": [{"lr": 0.25, "a/b": 1}, 2], "step": 7.0})");
  EXPECT_THAT(saved, JsonEq(saved));
  EXPECT_EQ(Rejection(resumed, JsonEq(saved)), R"(which differs in 4 places
    /gone is missing; the reference has null
    /groups/0/a~1b is 1, not true
    /groups/0/lr is 0.25, not 0.03
    /groups/1 is 2, and the reference has nothing there)");
}

TEST(JsonEq, ComparesNumbersExactlyAndStaysOnAScreen) {
  using nlohmann::json;
  using ::testing::HasSubstr;
  EXPECT_THAT(json(NAN), JsonEq(json(NAN)));
  EXPECT_THAT(Rejection(json(-1), JsonEq(json(UINT64_MAX))), HasSubstr("the document is -1"));
  EXPECT_THAT(json(0x1p53), ::testing::Not(JsonEq(json((std::int64_t{1} << 53) + 1))));
  EXPECT_THAT(json::array(), ::testing::Not(JsonEq(json::object())));
  const std::string start(5000, 'x');
  EXPECT_THAT(Rejection(json(start + "new"), JsonEq(json(start + "old"))),
              HasSubstr("xnew\", not \"x"));
  EXPECT_THAT(Rejection(json(std::vector(999, 1)), JsonEq(json(std::vector(999, 2)))),
              ::testing::EndsWith("and 979 more"));
}

}  // namespace
}  // namespace ckptest::test
