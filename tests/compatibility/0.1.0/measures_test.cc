// compare.h, diagnosis.h, digest.h, summary.h, scales.h, lock.h and partition.h.
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <sstream>

#include "support.h"

namespace {

static_assert(CountFromZero(Relation::kIdentical, Relation::kCastEqual, Relation::kChanged,
                            Relation::kShapeMismatch, Relation::kMissing, Relation::kUnexpected));
static_assert(CountFromZero(Cause::kUnknown, Cause::kTransposed, Cause::kRopePermuted,
                            Cause::kRowsRegrouped, Cause::kSwapped, Cause::kScaled, Cause::kShifted,
                            Cause::kNarrowed, Cause::kReinterpreted, Cause::kZeroed,
                            Cause::kLocalDamage));
static_assert(AreOfType<double>(&Distance::relerr, &Distance::cos, &Distance::max_abs,
                                &Distance::reference_max_abs, &Summary::min, &Summary::max,
                                &Summary::max_abs, &Summary::l2_norm, &Log10Histogram::low,
                                &Log10Histogram::high, &ScaleSample::value));
static_assert(AreOfType<std::int64_t>(&Summary::count, &Summary::nonfinite, &Summary::zeros,
                                      &ScaleStats::tensors, &ScaleStats::blocks,
                                      &ScaleStats::nonfinite, &ScaleStats::zeros,
                                      &ScaleStats::negative, &ScaleStats::scales));
static_assert(AreOfType<std::string>(&TensorDiff::name, &Diagnosis::detail, &ScaleSample::tensor));
static_assert(AreOfType<std::optional<Distance>>(&TensorDiff::distance, &Comparison::pooled));
static_assert(AreOfType<std::vector<TensorDiff>>(&Comparison::tensors));
static_assert(AreOfType<std::vector<std::int64_t>>(&Log10Histogram::counts));
static_assert(AreOfType<std::vector<double>>(&ScaleStats::exponent_shares));
static_assert(AreOfType<std::vector<ScaleSample>>(&ScaleStats::samples));
static_assert(AreOfType<Log10Histogram>(&ScaleStats::histogram));
static_assert(AreOfType<std::uint32_t>(&ScaleSample::bits));
static_assert(std::copyable<Lock> && std::copyable<Part> && std::copyable<ScaleStats>);

template <class Enum>
void ExpectNamesOf(const std::vector<std::string>& names) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    EXPECT_EQ(Name(static_cast<Enum>(i)), names[i]);
    EXPECT_EQ(PrintToString(static_cast<Enum>(i)), names[i]);
  }
}

TEST(Enumerators, KeepTheirNames) {
  ExpectNamesOf<Relation>(
      {"identical", "cast-equal", "changed", "misshapen", "missing", "unexpected"});
  ExpectNamesOf<Cause>({"unknown", "transposed", "rope-permuted", "rows-regrouped", "swapped",
                        "scaled", "shifted", "narrowed", "reinterpreted", "zeroed",
                        "local-damage"});
}

TEST(Results, HaveTheirDefaults) {
  const Distance d;
  EXPECT_THAT((std::array{d.relerr, d.cos, d.max_abs, d.reference_max_abs}),
              ElementsAre(0, 1, 0, 0));
  EXPECT_EQ(TensorDiff().relation, Relation::kChanged);
  EXPECT_EQ(Diagnosis().cause, Cause::kUnknown);
  const Summary s;
  const ScaleStats t;
  const ScaleSample sample;
  EXPECT_THAT((std::array{s.count, s.nonfinite, s.zeros, t.tensors, t.blocks, t.nonfinite, t.zeros,
                          t.negative, t.scales, std::int64_t{sample.bits}}),
              ::testing::Each(0));
  EXPECT_THAT((std::array{s.min, s.max, s.max_abs, s.l2_norm, t.histogram.low, t.histogram.high,
                          sample.value}),
              ::testing::Each(0));
}

TEST(Comparisons, RelateEachTensor) {
  const Tensor t = Vector({3, 4});
  const Checkpoint reference({{"same", t}, {"cast", t}, {"moved", t}, {"cut", t}, {"lost", t}});
  const Checkpoint actual({{"same", t},
                           {"cast", t.Cast(DType::kF16)},
                           {"moved", Vector({4, 3})},
                           {"cut", Vector({3})},
                           {"new", t}});
  const Comparison all = Compare(actual, reference);
  EXPECT_EQ(all.tensors.size(), 6U);
  int relation = 0;
  for (const char* name : {"same", "cast", "moved", "cut", "lost", "new"}) {
    EXPECT_EQ(all.at(name).name, name);
    EXPECT_EQ(all.at(name).relation, static_cast<Relation>(relation));
    EXPECT_EQ(all.at(name).distance.has_value(), relation < 3);
    EXPECT_EQ(all.Count(static_cast<Relation>(relation++)), 1);
  }
  const Distance moved = all.at("moved").distance.value();
  EXPECT_NEAR(moved.relerr, std::sqrt(2) / 5, 1e-6);
  EXPECT_NEAR(moved.cos, 0.96, 1e-6);
  EXPECT_EQ(moved.max_abs, 1);
  EXPECT_EQ(moved.reference_max_abs, 4);
  EXPECT_NEAR(all.pooled.value().relerr, std::sqrt(2.0 / 75), 1e-6);
  EXPECT_THROW(all.at("other"), UsageError);
  EXPECT_THROW(Compare(actual, Single({1})), UsageError);
}

TEST(Diagnoses, NameACause) {
  const Checkpoint source = LlamaSource();
  const std::string name = "model.layers.0.mlp.up_proj.weight";
  const Diagnosis found = Diagnose(source.With(name, source.at(name).Transposed()), source, name);
  EXPECT_EQ(found.cause, Cause::kTransposed);
  EXPECT_THAT(found.detail, Not(IsEmpty()));
  EXPECT_EQ(Diagnose(source, source, name).cause, Cause::kUnknown);
  EXPECT_THROW(Diagnose(source, source, "other"), UsageError);
}

TEST(Summaries, CountAndMeasure) {
  for (const Summary& s :
       {Summarize(Vector({3, 0, 0, -4, NAN})), Summarize(Single({3, 0, 0, -4, NAN}))}) {
    EXPECT_THAT((std::array{s.count, s.nonfinite, s.zeros}), ElementsAre(5, 1, 2));
    EXPECT_THAT((std::array{s.min, s.max, s.max_abs, s.l2_norm}), ElementsAre(-4, 3, 4, 5));
  }
}

TEST(Scales, AreScanned) {
  const Checkpoint gguf = Checkpoint::Open(DataFile("quantised.gguf"));
  const ScaleStats d = ScanScales(gguf, DType::kQ4_0);
  EXPECT_THAT((std::array{d.tensors, d.blocks, d.nonfinite, d.zeros, d.negative, d.scales}),
              ElementsAre(1, 4, 0, 0, 3, 4));
  EXPECT_EQ(d.exponent_shares.size(), 32U);
  EXPECT_NEAR(std::accumulate(d.exponent_shares.begin(), d.exponent_shares.end(), 0.0), 1, 1e-9);
  EXPECT_EQ(d.histogram.low, -1);
  EXPECT_EQ(d.histogram.high, 0);
  EXPECT_EQ(d.histogram.counts.size(), 20U);
  EXPECT_EQ(d.Quantile(0), -0.35888671875);

  const ScaleSample first = d.samples.at(0);
  const std::array bits = {static_cast<std::uint16_t>(first.bits)};
  EXPECT_EQ(first.tensor, "Q4_0");
  EXPECT_EQ(first.value, Tensor::FromBytes(DType::kF16, {}, as_bytes(std::span(bits))).item());

  EXPECT_EQ(ScanScales(gguf, DType::kQ4_K).Quantile(0), -0.91455078125);
  EXPECT_EQ(ScanScales(gguf, DType::kQ4_K, "d").Quantile(0), -0.91455078125);
  EXPECT_EQ(ScanScales(gguf, DType::kQ4_K, "dmin").Quantile(0), -0.6259765625);
  EXPECT_THROW(ScanScales(gguf, DType::kQ4_0, "dmin"), UsageError);
}

using Digests = InScratchFolder;

TEST_F(Digests, AreSha256) {
  const std::string of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
  const Tensor abc = Tensor::From({3}, std::vector<std::uint8_t>{'a', 'b', 'c'});
  WriteText("abc", "abc");
  EXPECT_EQ(Sha256(abc), of_abc);
  EXPECT_EQ(Sha256(Checkpoint({{"a", abc.Slice(0, 1, 3)}})), of_abc);
  EXPECT_EQ(FileSha256("abc"), of_abc);
}

using Locks = InScratchFolder;

TEST_F(Locks, AreWrittenAndOpened) {
  Lock::Of(Single({1, 2})).Write("w.lock.json");
  const Lock lock = Lock::Open("w.lock.json");
  EXPECT_EQ(lock.names(), std::vector<std::string>{"w"});
  EXPECT_TRUE(lock.contains("w"));
  EXPECT_FALSE(lock.contains("other"));
  EXPECT_THAT(PrintToString(lock), HasSubstr("w.lock.json"));
  EXPECT_THAT(Single({1, 2}), MatchesLock(lock));
  EXPECT_THROW(Lock().names(), UsageError);
  EXPECT_THROW(Lock::Open("absent.json"), ArtifactError);
}

TEST_F(Locks, OfVersion1StillJudge) {
  const Lock lock = Lock::Open(DataFile("llama.lock.json"));
  const Checkpoint quantised = InHuggingFaceLayout(LlamaGguf());
  EXPECT_THAT(LlamaSource(), AllOf(MatchesLock(lock), NearLock(lock, {.relerr = 1e-5})));
  EXPECT_THAT(quantised, AllOf(MatchesSchema(lock), Not(MatchesLock(lock))));
  EXPECT_THAT(LlamaSource().Except("lm_head.*"), Not(MatchesSchema(lock)));
  // The true relerr is 0.0056. Only the same sketch as the lock's comes this close to it.
  EXPECT_THAT(quantised, NearLock(lock, {.relerr = 0.007, .cos = 0.9999}));
  EXPECT_THAT(quantised, Not(NearLock(lock, {.relerr = 0.005})));
  const auto by_type = [](const std::string&, const Tensor& actual) {
    return Tolerance{.relerr = actual.dtype() == DType::kQ8_0 ? 0.007 : 1e-5};
  };
  EXPECT_THAT(quantised, NearLock(lock, by_type));
  EXPECT_THROW(NearLock(lock, {.max_abs = 1}).Matches(quantised), UsageError);
}

// It has the keys name_base64, exponent and nonfinite, and a tensor of several sketch groups.
TEST_F(Locks, OfVersion1KeepTheirRareKeys) {
  std::vector<double> saw(20'000);
  for (std::size_t i = 0; i < saw.size(); ++i) saw[i] = static_cast<double>(i * i % 101) - 50;
  const Checkpoint odd({{"\xff", Vector({1, 2})},
                        {"huge", Vector({1.5e308, -1.5e308})},
                        {"long", Vector(saw)},
                        {"mask", Vector({0, -INFINITY})}});
  const Lock lock = Lock::Open(DataFile("odd.lock.json"));
  EXPECT_THAT(odd, MatchesLock(lock));
  EXPECT_THAT(0.99 * odd.Except("mask"), NearLock(lock.Except("mask"), {.relerr = 0.0101}));
  for (const char* name : {"\xff", "huge", "long"}) {
    EXPECT_THAT(0.99 * odd.Select(name), Not(NearLock(lock.Select(name), {.relerr = 0.0099})));
  }
  EXPECT_THAT(odd, Not(NearLock(lock, {.relerr = 1})));
}

TEST(Partitions, CoverEveryNameOnce) {
  const Checkpoint all({{"a", Vector({1})}, {"b", Vector({2})}});
  const Lock lock = Lock::Of(all);
  for (const std::vector<Part>& parts : {Partition(all, 2), Partition(lock, 2)}) {
    ASSERT_EQ(parts.size(), 2U);
    EXPECT_THAT(parts[0].Of(all).names(), ElementsAre("a"));
    EXPECT_THAT(parts[1].Of(all), MatchesLock(parts[1].Of(lock)));
    EXPECT_TRUE(parts[1].contains("other"));
    EXPECT_FALSE(parts[0].contains("other"));
    EXPECT_NE((std::ostringstream() << parts[0]).str(), (std::ostringstream() << parts[1]).str());
  }
  EXPECT_THROW(Partition(all, 3), UsageError);
}

}  // namespace
