#include "ckptest/schema.h"

#include "support/testing.h"

namespace ckptest::test {
namespace {

using namespace ::testing;

Schema Table() {
  return {{"embed.weight", {.shape = {-1, 4}, .dtypes = {DType::kBF16, DType::kF32}}},
          {"fc.weight", {.shape = {6, 4}}},
          {"fc.bias", {.shape = {6}}},
          {"head.weight", {.shape = {-1, 6}, .optional = true}}};
}

Checkpoint Fitting() {
  return Checkpoint({{"embed.weight", Gaussian({9, 4}, 1)},
                     {"fc.weight", Gaussian({6, 4}, 2)},
                     {"fc.bias", Gaussian({6}, 3)}});
}

std::string WhyNot(const Checkpoint& checkpoint) {
  return Rejection(checkpoint, MatchesSchema(Table()));
}

TEST(Schema, TakesWhatFitsAndReadsNoValue) {
  EXPECT_THAT(Fitting(), MatchesSchema(Table()));
  EXPECT_THAT(Fitting().With("head.weight", Gaussian({2, 6}, 4).Map([](double) -> double {
    throw std::logic_error("read");
  })),
              MatchesSchema(Table()));
  EXPECT_EQ(DescribeMatcher<const Checkpoint&>(MatchesSchema(Table()), true),
            "does not fit a schema of 4 tensors");
}

TEST(Schema, ListsEveryKindOfMisfit) {
  const Checkpoint broken = Fitting()
                                .Except("fc.bias")
                                .With("fc.weight", Gaussian({4, 6}, 1))
                                .With("embed.weight", Gaussian({9, 4}, 1, DType::kF16))
                                .With("head.weight", Gaussian({6}, 1))
                                .With("extra", Gaussian({1}, 1));
  EXPECT_EQ(WhyNot(broken),
            R"(where 1 name is missing, 1 name is unexpected and 3 tensors do not fit
    missing: fc.bias
    unexpected: extra
    embed.weight  is F16, the schema's is BF16 or F32
    fc.weight  is [4,6], the schema's is [6,4]: it looks transposed; use Transposed()
    head.weight  is [6], the schema's is [-1,6])");
}

TEST(Schema, GivesTheHintsOfAStrictLoad) {
  const auto wrapped = [](const std::string& name) { return "module." + name; };
  EXPECT_THAT(WhyNot(Fitting().Renamed(wrapped)),
              EndsWith("on 3 names: use StripPrefixes({\"module.\"})"));
  EXPECT_THAT(WhyNot(Fitting().With("head.weight", Gaussian({2, 6}, 4)).Renamed(wrapped)),
              EndsWith("on 4 names: use StripPrefixes({\"module.\"})"));
  EXPECT_THAT(WhyNot(Fitting().Except("embed.*").With("wte.weight", Gaussian({9, 4}, 1))),
              HasSubstr("likely rename: wte.weight -> embed.weight"));
}

TEST(Schema, RefusesWhatWouldCheckNothing) {
  EXPECT_THROW((void)MatchesSchema(Schema()), UsageError);
  EXPECT_THAT(
      [] {
        (void)MatchesSchema(Schema{{"w", {.shape = {-2}}}});
      },
      ThrowsWith<UsageError>("\"w\"", "-1 for any"));
  const Schema all_optional = {{"w", {.shape = {}, .optional = true}}};
  EXPECT_THROW(Value(Checkpoint(std::map<std::string, Tensor>()), MatchesSchema(all_optional)),
               UsageError);
  EXPECT_THAT(Checkpoint({{"w", Gaussian({1}, 1)}}), Not(MatchesSchema(all_optional)));
}

}  // namespace
}  // namespace ckptest::test
