#include "checks/lock/lock_file.h"

#include <rapidcheck.h>

#include <cfenv>
#include <map>
#include <random>

#include "ckptest/lock.h"
#include "ckptest/matchers/lock.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::ElementsAre, ::testing::PrintToString;

// What tests/data/generate/locks.py locked, with its own implementation of the format.
Checkpoint Version1Weights() {
  static const Checkpoint weights = [] {
    std::vector<float> values(2'500'001);
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = static_cast<float>(i * 7919 % 10007 - 5003) / 3;
    }
    return Checkpoint::Open(DataPath("locks/weights.safetensors"))
        .With("q4_0", Checkpoint::Open(DataPath("locks/weights.gguf")).at("q4_0"))
        .With("long", Tensor::From({std::ssize(values)}, values));
  }();
  return weights;
}

std::string TextOfLock(const Lock& lock) {
  std::string text;
  detail::WriteLockFile(detail::DataOf(lock),
                        [&](std::int64_t, std::string_view piece) { text += piece; });
  return text;
}

std::string ReplacedEverywhere(std::string text, std::string_view from, std::string_view to) {
  std::size_t at = text.find(from);
  EXPECT_NE(at, std::string::npos) << from;
  for (; at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

class LockFile : public ::testing::Test {
 protected:
  Lock OpenText(std::string_view text) const {
    std::filesystem::remove(dir / "m.lock.json");  // Overwriting makes ext4 wait for the disk.
    return Lock::Open(dir.Write("m.lock.json", text));
  }

  const TempDir dir;
  const std::string version_1 = ReadFile(DataPath("locks/v1.lock.json"));
};

TEST_F(LockFile, Version1StillJudges) {
  const Lock lock = OpenText(version_1);
  EXPECT_THAT(Version1Weights(), MatchesLock(lock));
  EXPECT_THAT(Version1Weights().Except("nonfinite"),
              NearLock(lock.Except("nonfinite"), {.relerr = 1e-6, .cos = 1}));
  lock.Write(dir / "again");
  EXPECT_EQ(ReadFile(dir / "again"), version_1);
}

TEST_F(LockFile, Version2HasOnlyDigests) {
  const std::string version_2 = ReadFile(DataPath("locks/v2.lock.json"));
  EXPECT_EQ(TextOfLock(Lock::Of(Version1Weights(), {.sketches = false})), version_2);
  const Lock lock = OpenText(version_2);
  EXPECT_EQ(TextOfLock(lock), version_2);
  EXPECT_THAT(Version1Weights(), MatchesLock(lock));
  EXPECT_THAT(Version1Weights(), MatchesSchema(lock));
  EXPECT_THAT(Rejection(Version1Weights().With("f32", Gaussian({8200}, 1)), MatchesLock(lock)),
              ::testing::AllOf(::testing::HasSubstr("f32"), ::testing::HasSubstr("no sketches")));
  EXPECT_THAT([&] { Rejection(Version1Weights(), NearLock(lock.Select("f32"), {.relerr = 1})); },
              ThrowsWith<UsageError>("has no sketches", "MatchesLock"));
  EXPECT_THAT([&] { OpenText(ReplacedEverywhere(version_2, "[70,300]", "[300,70]")); },
              ThrowsWith<ArtifactError>("does not match its \"crc32\""));
  EXPECT_THAT([&] { OpenText(ReplacedEverywhere(version_2, "\"version\": 2", "\"version\": 1")); },
              ThrowsWith<ArtifactError>("has no \"sketch\""));
}

TEST_F(LockFile, KeepsMoreSketchesThanItHoldsInMemory) {
  std::map<std::string, Tensor> tensors;
  for (int i = 0; i < 9000; ++i) tensors.emplace(std::to_string(i), Gaussian({8}, i));
  const Checkpoint weights(tensors);
  Lock::Of(weights).Write(dir / "large");
  const Lock lock = Lock::Open(dir / "large");
  EXPECT_THAT(weights.Cast(DType::kF64), NearLock(lock, {.relerr = 1e-5}));
  EXPECT_THAT(Rejection(weights.With("95", tensors.at("94")), NearLock(lock, {.relerr = 0.1})),
              ::testing::HasSubstr("1 of 9,000"));
}

TEST_F(LockFile, IsTheSpecifiedBytesOnEveryTargetAndThreadCount) {
  ForEachSimdTarget([&] { EXPECT_EQ(TextOfLock(Lock::Of(Version1Weights())), version_1); });
  for (const char* count : {"1", "5"}) {
    const ScopedEnv threads("CKPTEST_THREADS", count);
    EXPECT_EQ(TextOfLock(Lock::Of(Version1Weights())), version_1);
  }
}

TEST_F(LockFile, DoesNotDependOnTheCallersRoundingMode) {
  const Checkpoint weights = Version1Weights();
  std::fesetround(FE_UPWARD);
  const Lock lock = Lock::Of(weights);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(TextOfLock(lock), version_1);
}

TEST_F(LockFile, DoesNotDependOnHowTheBytesAreStored) {
  const Tensor plain = Gaussian({300, 200}, 1);
  const Tensor strided = Tensor({200, 300}, Values(plain.Transposed())).Transposed();
  EXPECT_EQ(TextOfLock(Lock::Of(Checkpoint({{"w", strided.Cast(DType::kF32)}}))),
            TextOfLock(Lock::Of(Checkpoint({{"w", plain}}))));
}

TEST_F(LockFile, HasOneShortLineForEachTensor) {
  const std::string text = TextOfLock(
      Lock::Of(Checkpoint({{std::string(300, 'n'), Gaussian({2, 3, 4, 5}, 1, DType::kBF16)}})));
  EXPECT_LT(text.size(), 2048U);
  EXPECT_EQ(std::count(text.begin(), text.end(), '\n'), 3);
}

TEST_F(LockFile, KeepsAnyName) {
  const auto round_trips = [&](const std::string& name) {
    const Checkpoint weights({{name, Tensor({1}, {1})}, {name + "\xff", Tensor({1}, {2})}});
    RC_ASSERT(OpenText(TextOfLock(Lock::Of(weights))).names() == weights.names());
  };
  EXPECT_TRUE(rc::check(round_trips));
}

TEST_F(LockFile, SurvivesEditors) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : version_1) utf16 += {letter, '\0'};
  for (const std::string& text :
       {"\xef\xbb\xbf" + version_1, ReplacedEverywhere(version_1, "\n", "\r\n"), utf16,
        ReplacedEverywhere(version_1, ", \"", ",\n\t\t\""),
        ReplacedEverywhere(version_1, "\"norm\": 0e+00", "\"norm\": 0"),
        ReplacedEverywhere(version_1, "\"norm\": 0e+00", "\"norm\": 0E0"),
        ReplacedEverywhere(version_1, "\"dtype\"", "\"note\": [], \"dtype\"")}) {
    EXPECT_EQ(TextOfLock(OpenText(text)), version_1);
  }
}

TEST_F(LockFile, AnAbsentOneSaysHowToMakeIt) {
  EXPECT_THAT([&] { Lock::Open(dir / "m.lock.json"); },
              ThrowsWith<ArtifactError>("m.lock.json: ", "ckptest lock", "Lock::Of"));
  EXPECT_FALSE(std::filesystem::exists(dir / "m.lock.json"));
}

TEST_F(LockFile, ADamagedOrNewerOneSaysWhatIsWrong) {
  const std::array<const char*, 3> edits[] = {
      {"\"version\": 1", "\"version\": 3", "version 3, which is newer"},
      {"\"version\": 1", "\"version\": 2", "which version 2 does not"},
      {"\"version\": 1", "\"version\": \"1\"", "it has an invalid \"version\""},
      {"ckptest-lock", "other", "this is not a lock"},
      {"\"tensors\"", "\"tensor\"", "it has no \"tensors\""},
      {"\"name\": \"bool\"", "\"name\": 7", "entry 2 has an invalid \"name\""},
      {"\"name\": \"bool\"", "\"name_base64\": \"?\"", "entry 2 has an invalid \"name_base64\""},
      {"\"name\": \"bool\"", "\"name\": \"boot\"", "\"boot\" does not match its \"crc32\""},
      {"[70,300]", "[300,70]", "\"bf16\" does not match its \"crc32\""},
      {"[70,300]", "[70,-300]", "\"bf16\" has an invalid \"shape\""},
      {"[70,300]", "[70,300.5]", "\"bf16\" has an invalid \"shape\""},
      {"BOOL", "Q9_Z", "the dtype \"Q9_Z\", which this release of ckptest does not know"},
      {"\"sha256\": \"", "\"sha256\": \"0", "has an invalid \"sha256\""},
      {"\"norm\": 0e+00", "\"norm\": NaN", "invalid JSON at line 5"},
      {"\"norm\": 0e+00", "\"norm\": -1", "has an invalid \"norm\""},
      {"\"exponent\": 1", "\"exponent\": 91", "has an invalid \"exponent\""},
      {"\"nonfinite\": 3, ", "", "\"nonfinite\" does not match its \"crc32\""},
      {"\"sketch\": \"", "\"sketch\": \"AAAA", "has an invalid \"sketch\""},
      {"\n{\"name\": \"bool\"", "\n<<<<<<< HEAD\n{\"name\": \"bool\"", "line 3"},
  };
  for (const auto& edit : edits) {
    EXPECT_THAT([&] { OpenText(ReplacedEverywhere(version_1, edit[0], edit[1])); },
                ThrowsWith<ArtifactError>("m.lock.json: ", edit[2], "to make a lock"));
  }
  EXPECT_THAT([] { Lock::Open(DataPath("locks/weights.safetensors")); },
              ThrowsWith<ArtifactError>("weights.safetensors: "));
}

TEST_F(LockFile, ALostOrRepeatedLineIsNoticed) {
  const std::size_t begin = version_1.find("{\"name\": \"bool\"");
  const std::string line = version_1.substr(begin, version_1.find('\n', begin) + 1 - begin);
  EXPECT_THAT([&] { OpenText(ReplacedEverywhere(version_1, line, "")); },
              ThrowsWith<ArtifactError>("it lists 15 tensors, but its \"count\" is 16"));
  const std::string repeated = ReplacedEverywhere(version_1, line, line + line);
  EXPECT_THAT([&] { OpenText(ReplacedEverywhere(repeated, "\"count\": 16", "\"count\": 17")); },
              ThrowsWith<ArtifactError>("\"bool\" appears twice"));
}

TEST_F(LockFile, NoCutOrFlippedBitIsMisread) {
  const std::string sound = TextOfLock(OpenText(version_1).Select({"f64.huge", "nonfinite"}));
  std::mt19937 random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const std::size_t at = random() % (trial % 2 == 0 ? 300 : sound.size() - 1);
    EXPECT_THROW(OpenText(sound.substr(0, at)), ArtifactError);
    std::string flipped = sound;
    flipped[at] = static_cast<char>(flipped[at] ^ 1 << random() % 8);
    try {
      EXPECT_EQ(TextOfLock(OpenText(flipped)), sound) << "byte " << at;
    } catch (const ArtifactError& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("m.lock.json: "));
    }
  }
}

TEST_F(LockFile, NeverOverwritesItsWeights) {
  const std::string bytes = ReadFile(DataPath("locks/weights.gguf"));
  const Path weights = dir.Write("weights.gguf", bytes);
  EXPECT_THAT([&] { Lock::Of(Checkpoint::Open(weights)).Write(weights); },
              ThrowsWith<UsageError>("this is the checkpoint that was locked"));
  EXPECT_EQ(ReadFile(weights), bytes);
}

TEST_F(LockFile, NeverOverwritesAnIndexOrOtherWeights) {
  const Path folder = dir.path() / "sharded";
  std::filesystem::copy(DataPath("safetensors/sharded"), folder);
  const Lock lock = Lock::Of(Checkpoint::Open(folder));
  const Path other = dir.Write("other.gguf", ReadFile(DataPath("locks/weights.gguf")));
  for (const Path& path : {folder / "model.safetensors.index.json", other}) {
    const std::string bytes = ReadFile(path);
    EXPECT_THAT([&] { lock.Write(path); }, ThrowsWith<UsageError>("a file of its own"));
    EXPECT_EQ(ReadFile(path), bytes);
  }
}

TEST_F(LockFile, HasTheViewsOfACheckpoint) {
  const Lock lock = OpenText(version_1);
  const Lock doubles = lock.Select("f64*");
  EXPECT_THAT(lock.Under("f64.").names(), ElementsAre("huge", "tiny"));
  EXPECT_THAT(lock.Select({"zeros", "b*"}).names(), ElementsAre("bf16", "bool", "zeros"));
  EXPECT_THAT(doubles.Except({"*huge", "f64"}).names(), ElementsAre("f64.tiny"));
  EXPECT_THAT(doubles.StripPrefixes({"f64."}).names(), ElementsAre("f64", "huge", "tiny"));
  EXPECT_EQ(lock.SharedWith(doubles).names(), doubles.names());
  EXPECT_THAT(lock.SharedWith(Version1Weights().Select("i64")).names(), ElementsAre("i64"));
  EXPECT_TRUE(doubles.contains("f64"));
  EXPECT_FALSE(doubles.contains("f32"));

  const auto reversed = [](const std::string& name) {
    return std::string(name.rbegin(), name.rend());
  };
  EXPECT_THAT(Version1Weights().Renamed(reversed), MatchesLock(lock.Renamed(reversed)));
  EXPECT_THROW(lock.Select("nothing"), UsageError);
  EXPECT_THROW(lock.Renamed([](const std::string&) { return "same"; }), UsageError);
}

TEST_F(LockFile, Prints) {
  EXPECT_THAT(PrintToString(OpenText(version_1)),
              ::testing::EndsWith("m.lock.json (lock, 16 tensors)"));
  EXPECT_EQ(PrintToString(Lock::Of(Version1Weights().Select("i64"))), "a lock of 1 tensor");
  EXPECT_EQ(PrintToString(Lock()), "a Lock that holds nothing");
  EXPECT_THAT([] { Lock().names(); }, ThrowsWith<UsageError>("holds nothing"));
}

}  // namespace
}  // namespace ckptest::test
