#include <cmath>

#include "ckptest/matchers/comparison.h"
#include "ckptest/matchers/values.h"
#include "support/testing.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::test {
namespace {

using detail::Cat;
using ::testing::HasSubstr;

// A copy of `tensor` under each name that `pattern` gives with '#' from 0 to `count`.
Checkpoint WithLayers(Checkpoint model, std::string_view pattern, int count, const Tensor& tensor) {
  const std::size_t mark = pattern.find('#');
  for (int i = 0; i < count; ++i) {
    model = model.With(Cat(pattern.substr(0, mark), i, pattern.substr(mark + 1)), tensor);
  }
  return model;
}

TEST(Messages, DescribeTheMatcherAndItsNegation) {
  const Checkpoint reference({{"w", Tensor({2}, {1, 2})}});
  const auto near = CheckpointNear(reference, {.relerr = 0.1, .cos = 0.995});
  EXPECT_EQ(::testing::DescribeMatcher<const Checkpoint&>(near),
            "is near a checkpoint of 1 tensor (each tensor: relerr <= 0.1, cos >= 0.995)");
  EXPECT_EQ(::testing::DescribeMatcher<const Tensor&>(IdenticalTo(reference.at("w")), true),
            "is not identical to the F64[2] reference");
  EXPECT_EQ(::testing::PrintToString(reference), "a checkpoint (1 tensor, 16 B)");
  EXPECT_EQ(::testing::PrintToString(reference.at("w")), "F64[2]");
}

TEST(Messages, FoldRunsAndNameEveryKindOfOffender) {
  const Tensor sound({2, 2}, {4, 0, 0, 0});
  const Tensor off({2, 2}, {4, 0, 3, 0});
  Checkpoint reference({{"head", sound}, {"norm", sound}, {"fine", sound}});
  Checkpoint actual({{"extra", sound}, {"norm", Tensor({3}, {1, 2, 3})}, {"fine", sound}});
  for (const char* pattern : {"layers.#.q_proj.weight", "layers.#.k_proj.weight"}) {
    reference = WithLayers(reference, pattern, 12, sound);
    actual = WithLayers(actual, pattern, 12, off);
  }
  actual = actual.With("layers.7.q_proj.weight", Tensor({2, 2}, {4, 0, 3.2, 0}));
  EXPECT_EQ(Rejection(actual, CheckpointNear(reference, {.relerr = 0.1})),
            "where 27 of 28 tensors fail\n"
            "    missing: head\n"
            "    unexpected: extra\n"
            "    norm  the shape is [3], not [2,2]\n"
            "    layers.{0..11}.{q_proj,k_proj}.weight  24 tensors, relerr 0.75 to 0.8\n"
            "      worst: layers.7.q_proj.weight F64[2,2] relerr 0.8 > 0.1, cos 0.781; "
            "most at [1,0]: 3.2 vs 0");
}

TEST(Messages, FitOnAScreenForAThousandUnrelatedTensors) {
  std::map<std::string, Tensor> actual;
  std::map<std::string, Tensor> reference;
  for (int i = 0; i < 1000; ++i) {
    const std::string name = Cat(char('a' + i % 26), char('a' + i / 26 % 26), char('a' + i / 676));
    if (i % 4 != 0) actual[name] = Tensor({1}, {2.0 + i});
    if (i % 4 != 1) reference[name] = i % 4 == 2 ? Tensor({2}, {1, 1}) : Tensor({1}, {1});
  }
  const std::string why = Rejection(Checkpoint(actual), IdenticalTo(Checkpoint(reference)));
  EXPECT_THAT(why, HasSubstr("1,000 of 1,000 tensors fail"));
  EXPECT_THAT(why, HasSubstr("1001 vs 1"));
  EXPECT_LE(std::count(why.begin(), why.end(), '\n'), 28) << why;
}

TEST(Messages, SayASharedPrefixOnce) {
  const Checkpoint head({{"head", Tensor({1}, {1})}});
  EXPECT_EQ(Rejection(WithLayers(head, "_orig_mod.layers.#.w", 9, head.at("head")),
                      IdenticalTo(WithLayers(head, "layers.#.w", 10, head.at("head")))),
            "where 19 of 20 tensors fail\n"
            "    9 names differ only by a prefix: apply .StripPrefixes({\"_orig_mod.\"}) to this "
            "checkpoint\n"
            "    missing: layers.9.w");
}

TEST(Messages, PlaceSingleValues) {
  const Tensor spoilt({2, 3}, {0, 0, 0, 0, INFINITY, NAN});
  EXPECT_EQ(Rejection(spoilt, AllFinite()),
            "where 2 of 6 values are not finite (1 NaN, 1 inf); the first is inf at [1,1]");
  EXPECT_EQ(Rejection(Tensor({2}, {0, -0.25}), AllZero()),
            "where 1 of 2 values is not zero: -0.25 at [1]");
  EXPECT_EQ(Rejection(Tensor({2}, {1, 2.001}),
                      TensorClose(Tensor({2}, {1, 2}), {.rtol = 1e-4, .atol = 0})),
            "where 1 of 2 elements is not close (rtol 0.0001, atol 0)\n"
            "    at [1]: 2.001 vs 2, off by 0.001 where 0.0002 is allowed");
  EXPECT_EQ(Rejection(Checkpoint({{"w", spoilt}}), EveryTensor(HasDType(DType::kF16))),
            "where 1 of 1 tensor fails\n    w  F64[2,3], whose dtype is F64");
}

TEST(Folding, NeverNamesATensorThatIsNotThere) {
  const auto folded = [](const std::vector<std::string>& names) {
    return detail::NamesText(names);
  };
  EXPECT_EQ(folded({"l.0", "l.1", "l.2"}), "l.0, l.1, l.2");
  EXPECT_EQ(folded({"l.0", "l.1", "l.2", "l.10", "l.5"}), "l.{0..2,5,10}");
  EXPECT_EQ(folded({"l.0.e.1", "l.1.e.1", "l.2.e.1", "l.3.e.1", "l.3.e.2"}),
            "l.{0..3}.e.1, l.3.e.2");
  EXPECT_EQ(folded({"l01", "l02", "l03", "l04", "l5"}), "l0{1..4}, l5");
}

TEST(Text, FromAFileStaysText) {
  EXPECT_EQ(detail::Escape("a\n\x1b[2J\xff\xe2\x80\xae层"), "a\\n\\x1b[2J\\xff\\u202e层");
  const std::string skipped = Cat("[  SKIP", "PED ]");
  EXPECT_THAT(Rejection(Checkpoint({{skipped, Tensor({1}, {1})}}), AllZero()),
              ::testing::Not(HasSubstr(skipped)));
}

TEST(Text, ShowsTheDigitsThatMatter) {
  EXPECT_EQ(detail::FigureBeside(0.1000312, 0.1), "0.100031");
  EXPECT_EQ(detail::FigureBeside(0.999571, 1), "0.99957");
  EXPECT_EQ(detail::Figure(1234.5678), "1235");
  EXPECT_EQ(detail::Count(-1234567), "-1,234,567");
  EXPECT_EQ(detail::ByteSize(4'939'212'390), "4.6 GiB");
}

}  // namespace
}  // namespace ckptest::test
