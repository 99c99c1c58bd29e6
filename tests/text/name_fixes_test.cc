#include "text/name_fixes.h"

#include <algorithm>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "support/testing.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using ::testing::HasSubstr;
using NameList = std::vector<std::string>;

NameList Numbered(std::string_view before, int first, int end, const NameList& afters) {
  NameList names;
  for (int i = first; i < end; ++i) {
    for (const std::string& after : afters) names.push_back(Cat(before, i, after));
  }
  return names;
}

NameList Plus(NameList names, const NameList& more) {
  names.insert(names.end(), more.begin(), more.end());
  return names;
}

std::optional<NameFix> FixBetween(NameList actual, NameList reference) {
  std::ranges::sort(actual);
  std::ranges::sort(reference);
  const PairedNames names = PairNames(actual, reference);
  return FindNameFix(names.unexpected, names.missing, names.shared);
}

std::string AdviceBetween(const NameList& actual, const NameList& reference,
                          Voice voice = Voice::kCpp) {
  const std::optional<NameFix> fix = FixBetween(actual, reference);
  return fix ? NameFixText(*fix, voice) : "";
}

const NameList kLayerParts = {".q.w", ".k.w", ".v.w", ".o.w", ".norm.w"};

TEST(NameFixes, ChangeNoNumber) {
  for (const char* stem : {"model.layers.", "", "layer", "h_", "params/Dense_"}) {
    EXPECT_EQ(AdviceBetween(Numbered(stem, 1, 5, kLayerParts), Numbered(stem, 0, 4, kLayerParts)),
              "")
        << stem;
  }
  EXPECT_EQ(AdviceBetween(Numbered("net.", 3, 4, kLayerParts), {"q.w", "k.w", "norm.w"}), "");
  EXPECT_THAT(
      AdviceBetween(Numbered("gpt2.h.", 0, 2, kLayerParts), Numbered("h.", 0, 2, kLayerParts)),
      HasSubstr(R"(StripPrefixes({"gpt2."}))"));
}

TEST(NameFixes, KnowAPrefixThatEndsInASlash) {
  EXPECT_EQ(
      AdviceBetween({"a/kernel", "a/bias"}, {"params/a/kernel", "params/a/bias"}),
      R"(2 names differ only by a prefix: apply .StripPrefixes({"params/"}) to the reference)");
}

TEST(NameFixes, KnowAnInnerPartWithOrWithoutAPrefix) {
  const NameList plain = Numbered("h.", 0, 3, {".lora_A.weight", ".lora_B.weight"});
  const NameList parts = {".lora_A.default.weight", ".lora_B.default.weight"};
  EXPECT_EQ(AdviceBetween(Numbered("h.", 0, 3, parts), plain),
            "6 names differ only by the inner part \"default\" in this checkpoint: take that out "
            "of those names with Renamed()");
  EXPECT_EQ(AdviceBetween(plain, Numbered("base.h.", 0, 3, parts), Voice::kCommand),
            "6 names differ only by the prefix \"base.\" and the inner part \"default\" in the "
            "reference; no flag removes an inner part");
}

TEST(NameFixes, OfferNoViewThatWouldUnpairOtherNames) {
  const NameList shared = {"model.head.w"};
  EXPECT_EQ(AdviceBetween(Plus(Numbered("model.h.", 0, 1, kLayerParts), shared),
                          Plus(Numbered("h.", 0, 1, kLayerParts), shared)),
            "5 names differ only by the prefix \"model.\" in this checkpoint: take that out of "
            "those names with Renamed()");
  EXPECT_EQ(AdviceBetween({"model.norm.w", "model.head.w"}, {"norm.w", "model.head.w"}), "");
}

TEST(NameFixes, DoNotChooseBetweenTwoThatFit) {
  EXPECT_EQ(AdviceBetween({"head", "encoder.norm.w", "decoder.norm.w"}, {"head", "norm.w"}), "");
  EXPECT_EQ(AdviceBetween(Numbered("h.", 0, 4, {".attn.norm.w", ".mlp.norm.w"}),
                          Numbered("h.", 0, 4, {".norm.w"})),
            "");
  EXPECT_EQ(AdviceBetween({"Dense_0/kernel", "Dense_1/kernel"}, {"kernel"}), "");
  EXPECT_THAT(AdviceBetween({"ema.a", "ema.b", "model.a", "model.b"}, {"a", "b"}),
              HasSubstr(R"({"ema."}) to this checkpoint (or "model.", which fits as well))"));
}

TEST(NameFixes, AreNotOfferedIfTheNamesWouldStillDisagree) {
  EXPECT_EQ(AdviceBetween({"m.a", "m.b", "m.c", "m.x", "m.y"}, {"a", "b", "c", "d", "e"}), "");
}

TEST(NameFixes, ThatAreOfferedWork) {
  std::mt19937 random(7);
  const auto pick = [&](const NameList& choices) { return choices[random() % choices.size()]; };
  const NameList prefixes = {"", "", "model.", "model.model.", "net/", "0.", "1.", "h."};
  int offered = 0;
  for (int round = 0; round < 400; ++round) {
    const std::string ours = pick(prefixes);
    const std::string theirs = pick(prefixes);
    std::set<std::string> actual;
    std::set<std::string> reference;
    for (int i = 0; i < 8; ++i) {
      const std::string stem = pick({"h.0.", "h.1.", "model.", "0.", ""}) + pick({"a", "b", "n.w"});
      const bool is_shared = random() % 12 == 0;
      actual.insert(is_shared ? stem : ours + stem);
      reference.insert(is_shared ? stem : theirs + stem);
    }
    const auto fix =
        FixBetween({actual.begin(), actual.end()}, {reference.begin(), reference.end()});
    if (!fix || !fix->strips_cleanly) continue;
    ++offered;
    const auto stripped = [](const std::set<std::string>& names, const std::string& prefix) {
      std::map<std::string, Tensor> tensors;
      for (const std::string& name : names) tensors.emplace(name, Tensor({1}, {1}));
      return Checkpoint(tensors).StripPrefixes({prefix}).names();
    };
    const PairedNames after =
        PairNames(stripped(actual, fix->actual.prefix), stripped(reference, fix->reference.prefix));
    EXPECT_TRUE(after.missing.empty() || after.unexpected.empty()) << round;
    EXPECT_EQ(IndicesIn(fix->actual.prefix), IndicesIn(fix->reference.prefix)) << round;
  }
  EXPECT_GT(offered, 50);
}

TEST(Findings, UniteRunsThatDifferInOneWordOnly) {
  const auto listed = [](const NameList& parts) {
    std::vector<Finding> findings;
    for (const std::string& name : Numbered("h.", 0, 4, parts))
      findings.push_back({name, "bad", 1});
    return ListFindings(findings);
  };
  EXPECT_THAT(listed({".q_proj", ".k_proj", ".v_proj"}),
              HasSubstr("h.{0..3}.{q_proj,k_proj,v_proj}  12 tensors"));
  EXPECT_THAT(listed({".q.w", ".k.w", ".k.b"}), HasSubstr("h.{0..3}.{q,k}.w  8 tensors"));
  EXPECT_THAT(listed({".{a}", ".b"}), HasSubstr("h.{0..3}.{a}  4 tensors"));
}

}  // namespace
}  // namespace ckptest::detail
