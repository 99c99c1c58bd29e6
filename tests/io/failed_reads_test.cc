// A read that failed says nothing about the checkpoint.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <new>
#include <span>
#include <string>

#include "ckptest/bundle.h"
#include "ckptest/digest.h"
#include "ckptest/json.h"
#include "ckptest/lock.h"
#include "ckptest/matchers.h"
#include "io/inflate.h"
#include "support/failing_io.h"
#include "support/file_builders.h"

namespace ckptest::test {
namespace {

// The message of the IoError that `read` throws, or what it did instead.
std::string OutcomeInShortage(const std::function<void()>& read, int spare = 0) {
  try {
    const DescriptorShortage shortage(spare);
    read();
    return "it was read";
  } catch (const IoError& error) {
    return std::string("IoError: ") + error.what();
  } catch (const Error& error) {
    return error.what();
  }
}

auto SaysTooManyOpenFiles() { return ::testing::MatchesRegex("IoError: .*: Too many open files"); }

// Makes the kernel refuse each read through the descriptor that the library has for `path`.
void BreakDescriptorOf(const Path& path) {
  const int folder = open("/", O_RDONLY);
  for (const Path& link : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (std::filesystem::equivalent(link, path)) dup2(folder, std::stoi(link.filename()));
  }
  close(folder);
}

class NoDescriptors : public ::testing::Test {
 protected:
  // To check an object's type it opens a pipe, and it calls the object invalid if it cannot.
  void SetUp() override {
    if (dlsym(RTLD_DEFAULT, "__ubsan_handle_dynamic_type_cache_miss") != nullptr) {
      GTEST_SKIP() << "UBSan needs descriptors of its own";
    }
  }
};

TEST_F(NoDescriptors, GiveAnIoErrorForAnyLayoutWhereverTheyRunOut) {
  for (const char* name : {"safetensors/sharded", "gguf/plain.gguf", "gguf/split", "dcp/four_ranks",
                           "dcp/safetensors", "pytorch/deflated.pt", "numpy/stored.npz"}) {
    const auto check = [&] { EXPECT_THAT(Checkpoint::Open(DataPath(name)), IsIntact()) << name; };
    EXPECT_THAT(OutcomeInShortage(check), SaysTooManyOpenFiles()) << name;
    for (int spare = 1; spare < 8; ++spare) {
      EXPECT_THAT(OutcomeInShortage(check, spare),
                  ::testing::AnyOf("it was read", SaysTooManyOpenFiles()));
    }
  }
}

TEST_F(NoDescriptors, GiveAnIoErrorForAnyOtherInput) {
  const TempDir dir;
  const Path path = dir.Write("a.json", "{}");
  EXPECT_THAT(OutcomeInShortage([&] { ReadJson(path); }), SaysTooManyOpenFiles());
  EXPECT_THAT(OutcomeInShortage([&] { ReadBytes(path); }), SaysTooManyOpenFiles());
  EXPECT_THAT(OutcomeInShortage([&] { ReadObject(path); }), SaysTooManyOpenFiles());
  EXPECT_THAT(OutcomeInShortage([&] { FileSha256(path); }), SaysTooManyOpenFiles());
  EXPECT_THAT(OutcomeInShortage([&] { Lock::Open(path); }), SaysTooManyOpenFiles());
  EXPECT_THAT(OutcomeInShortage([&] { TreeDigests(dir.path()); }), SaysTooManyOpenFiles());
}

TEST(FailedRead, OfACompressedMemberIsNoDamage) {
  const TempDir dir;
  const Path path = CopyOfData("pytorch/deflated.pt", dir / "a.pt");
  const Checkpoint model = Checkpoint::Open(path);
  BreakDescriptorOf(path);
  EXPECT_THAT([&] { ::testing::Value(model, IsIntact()); },
              ThrowsWith<IoError>("a.pt", "cannot read at offset"));
  EXPECT_THROW(::testing::Value(model, ::testing::Not(AllFinite())), IoError);
}

TEST(FailedRead, ForLackOfMemoryIsNoDamage) {
  struct Starved final : detail::ByteSource {
    std::int64_t size() const override { return 10; }
    std::unique_ptr<detail::ByteCursor> OpenCursor() const override { throw std::bad_alloc(); }
  };
  const auto region = detail::Region::Whole(detail::File::Open(DataPath("numpy/deflated.npz")))
                          .DecodedAs(std::make_shared<Starved>());
  EXPECT_THAT([&] { detail::InflateAll(detail::Codec::kDeflate, region, 100); },
              ThrowsWith<IoError>("deflated.npz", "not enough memory"));
}

TEST(FailedRead, OfAShardIsNoAbsentShard) {
  const TempDir dir;
  const Path model = CopyOfData("safetensors/sharded", dir / "model");
  const DeniedAccess denied(dir, model / "model-00002-of-00003.safetensors");
  EXPECT_THAT([&] { Checkpoint::Open(model); }, ThrowsWith<IoError>("00002", "Permission denied"));
}

TEST(FailedRead, OfAFolderLetsShardsBeReadButNotBeCalledIntact) {
  const TempDir dir;
  const Path folder = CopyOfData("safetensors/sharded", dir / "model");
  const DeniedAccess denied(dir, folder, 0111);
  EXPECT_THROW(Checkpoint::Open(folder), IoError);
  const Checkpoint model = Checkpoint::Open(folder / "model.safetensors.index.json");
  EXPECT_THAT(model, AllFinite());
  EXPECT_THAT([&] { ::testing::Value(model, IsIntact()); }, ThrowsWith<IoError>("be listed"));
}

TEST(FailedRead, InAFolderMattersOnlyIfTheFileMayBeTheCheckpoint) {
  const auto open_beside = [](const char* weights, const char* closed) {
    const TempDir dir;
    CopyOfData("gguf/plain.gguf", dir / weights);
    const DeniedAccess denied(dir, dir.Write(closed, "anything"));
    Checkpoint::Open(dir.path());
  };
  EXPECT_NO_THROW(open_beside("model.gguf", "train.log"));
  EXPECT_NO_THROW(open_beside("model.gguf", "tokenizer.bin"));
  EXPECT_THROW(open_beside("model.gguf", "model.safetensors"), IoError);
  EXPECT_THROW(open_beside("model.gguf", "other.gguf"), IoError);
  EXPECT_THROW(open_beside("model.gguf.bak", "weights"), IoError);
  EXPECT_THROW(open_beside("weights", "weights"), IoError);
}

TEST(FailedRead, OfACheckpointDoesNotLetALockReplaceIt) {
  const TempDir dir;
  const Path weights = CopyOfData("gguf/plain.gguf", dir / "weights");
  const Lock lock = Lock::Of(Checkpoint({{"w", Gaussian({4}, 1)}}));
  {
    const DeniedAccess denied(dir, weights, 0222);
    EXPECT_THROW(lock.Write(weights), IoError);
  }
  EXPECT_EQ(ReadFile(weights), ReadFile(DataPath("gguf/plain.gguf")));
}

}  // namespace
}  // namespace ckptest::test
