// Each limit of OpenOptions holds in each format, is named when it is met, and can be raised.
#include <limits>

#include "io/file.h"
#include "support/file_builders.h"

namespace ckptest::test {
namespace {

using ::testing::HasSubstr;

struct Limit {
  std::string name;
  std::int64_t OpenOptions::*field;

  OpenOptions Of(std::int64_t value) const {
    OpenOptions options;
    options.*field = value;
    return options;
  }
};

const Limit kHeaderLimit = {"max_header_bytes", &OpenOptions::max_header_bytes};
const Limit kTensorLimit = {"max_tensors", &OpenOptions::max_tensors};
const Limit kRankLimit = {"max_rank", &OpenOptions::max_rank};
const Limit kNestingLimit = {"max_nesting", &OpenOptions::max_nesting};
const Limit kExpansionLimit = {"max_expansion", &OpenOptions::max_expansion};

void ExpectRefusalNaming(const Path& path, const Limit& limit, std::int64_t value) {
  EXPECT_THAT([&] { Checkpoint::Open(path, limit.Of(value)); },
              ThrowsWith<ArtifactError>(path.parent_path().string(), "OpenOptions::" + limit.name))
      << path << " with " << limit.name << " at " << value;
}

constexpr const char* kOneOfEachFormat[] = {"safetensors/layers.safetensors",
                                            "safetensors/sharded",
                                            "safetensors/sharded_bin",
                                            "gguf/plain.gguf",
                                            "gguf/split",
                                            "pytorch/protocol_2.pt",
                                            "pytorch/legacy.pt",
                                            "pytorch/script.pt",
                                            "dcp/four_ranks",
                                            "dcp/hf",
                                            "numpy/version_1.npy",
                                            "numpy/stored.npz"};

TEST(Limits, HoldInEveryFormat) {
  for (const char* name : kOneOfEachFormat) {
    const Path path = DataPath(name);
    const auto tensors = std::ssize(Checkpoint::Open(path).names());
    ExpectRefusalNaming(path, kTensorLimit, tensors - 1);
    // Each piece of a distributed tensor may count, since each takes memory.
    const int pieces = std::string_view(name).starts_with("dcp/") ? 4 : 1;
    EXPECT_NO_THROW(Checkpoint::Open(path, kTensorLimit.Of(tensors * pieces))) << name;
    ExpectRefusalNaming(path, kHeaderLimit, 50);
    ExpectRefusalNaming(path, kRankLimit, 1);
  }
  for (const char* nested : {"safetensors/layers.safetensors", "safetensors/sharded",
                             "gguf/nested.gguf", "pytorch/protocol_2.pt"}) {
    ExpectRefusalNaming(DataPath(nested), kNestingLimit, 1);
  }
  ExpectRefusalNaming(DataPath("numpy/deflated.npz"), kExpansionLimit, 1);
}

TEST(Limits, CanBeLiftedAltogetherButNotMadeNegative) {
  for (const Limit& limit :
       {kHeaderLimit, kTensorLimit, kRankLimit, kNestingLimit, kExpansionLimit}) {
    for (const char* name : kOneOfEachFormat) {
      const OpenOptions lifted = limit.Of(std::numeric_limits<std::int64_t>::max());
      EXPECT_NO_THROW(Checkpoint::Open(DataPath(name), lifted)) << name << ", " << limit.name;
    }
    EXPECT_THAT([&] { Checkpoint::Open(DataPath("gguf/plain.gguf"), limit.Of(-1)); },
                ThrowsWith<UsageError>(limit.name));
  }
}

TEST(Limits, TheDefaultRankAndNestingAreExact) {
  const TempDir dir;
  const auto repeated = [](std::string_view text, std::size_t times, std::string_view separator) {
    return detail::Join(std::vector(times, std::string(text)), separator);
  };
  const auto safetensors = [&](std::size_t rank, std::size_t depth) {
    const std::string shape = '[' + repeated("1", rank, ",") + R"(],"x":)" +
                              std::string(depth - 2, '[') + std::string(depth - 2, ']');
    return SafetensorsFile({SafetensorsEntryText("w", shape, 0, 4)}, Zeros(4));
  };
  const auto gguf = [&](std::size_t rank, std::size_t depth) {
    const std::string one_array = LittleEndian(9) + LittleEndian(1L);
    return GgufFile({GgufKey("k", 9, repeated(one_array, depth - 1, "") + Zeros(12))},
                    {GgufTensor("w", std::vector<std::uint64_t>(rank, 1), 0, 0)}, Zeros(4));
  };
  for (const auto& make : {std::function(safetensors), std::function(gguf)}) {
    EXPECT_EQ(Checkpoint::Open(dir.Write("at", make(32, 256))).at("w").shape().size(), 32);
    EXPECT_THAT(RefusalOfBytes(make(33, 256)), HasSubstr("max_rank"));
    EXPECT_THAT(RefusalOfBytes(make(32, 257)), HasSubstr("max_nesting"));
    EXPECT_NO_THROW(
        Checkpoint::Open(dir.Write("over", make(33, 257)), {.max_rank = 33, .max_nesting = 257}));
  }
}

TEST(Limits, AClaimOverTheDefaultIsRefusedWithoutReadingOn) {
  constexpr std::uint64_t kOver = (256 << 20) + 1;
  const std::pair<std::string, const Limit*> starts[] = {
      {LittleEndian(kOver) + "{", &kHeaderLimit},
      {R"({"weight_map": {)", &kHeaderLimit},
      {GgufFile({GgufKey("k", 8, LittleEndian(kOver))}, {}, ""), &kHeaderLimit},
      {"GGUF" + LittleEndian(3) + LittleEndian(4'000'001L) + Zeros(8), &kTensorLimit},
      {"\x93NUMPY\2" + Zeros(1) + LittleEndian<std::uint32_t>(kOver), &kHeaderLimit},
  };
  for (const auto& [start, limit] : starts) {
    const TempDir dir;
    const Path sparse = dir.Write("file", start);
    std::filesystem::resize_file(sparse, 2 * kOver);
    const std::int64_t before = detail::FileBytesRead();
    EXPECT_THAT(Refusal(sparse), HasSubstr("OpenOptions::" + limit->name));
    EXPECT_LT(detail::FileBytesRead() - before, 64 << 10);
  }
}

}  // namespace
}  // namespace ckptest::test
