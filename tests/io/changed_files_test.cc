// A file that changes while it is open gives an IoError, and nothing else does.
#include <atomic>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include "ckptest/bundle.h"
#include "ckptest/json.h"
#include "ckptest/matchers.h"
#include "io/file.h"
#include "io/parallel.h"
#include "io/read_watch.h"
#include "support/file_builders.h"

namespace ckptest::test {
namespace {

namespace fs = std::filesystem;
using detail::File, detail::FilePtr, detail::ReadString, detail::WatchingReads;

// File times move in ticks, and a write within the tick of the one before leaves no trace.
void AwaitNextFileTime() {
  const TempDir dir;
  const auto now = [&] { return fs::last_write_time(dir.Write("clock", "x")); };
  for (const auto start = now(); now() == start;) {
  }
}

void OverwriteLastByte(const Path& path) {
  AwaitNextFileTime();
  std::fstream(path, std::ios::in | std::ios::out).seekp(-1, std::ios::end).put('\1');
}

std::string ZeroWeights(std::int64_t count) {
  return SafetensorsFile({SafetensorsEntryText("w", detail::Cat('[', count, ']'), 0, 4 * count)},
                         Zeros(4 * count));
}

// Makes the pool drop the descriptors of all other files.
std::vector<FilePtr> CrowdThePool() {
  std::vector<FilePtr> crowd(40);
  for (FilePtr& file : crowd) file = File::Open(DataPath("gguf/plain.gguf"));
  return crowd;
}

struct FileChange {
  std::string name;
  std::string cause;
  std::function<void(const Path& link, const Path& target)> apply;
};

void PrintTo(const FileChange& change, std::ostream* out) { *out << change.name; }

Path TwinOf(const Path& path) {
  Path twin = path.native() + ".twin";
  fs::copy_file(path, twin);
  fs::last_write_time(twin, fs::last_write_time(path));
  return twin;
}

const FileChange kFileChanges[] = {
    {"Written", "was written to", [](auto&, auto& target) { OverwriteLastByte(target); }},
    {"Extended", "was written to",
     [](auto&, auto& target) { std::ofstream(target, std::ios::app) << 'x'; }},
    {"Cut", "was truncated", [](auto&, auto& target) { CutFile(target, 1); }},
    {"TimeKept", "its time kept",
     [](auto&, auto& target) {
       const auto time = fs::last_write_time(target);
       OverwriteLastByte(target);
       fs::last_write_time(target, time);
     }},
    {"RenamedOver", "another file",
     [](auto&, auto& target) { fs::rename(TwinOf(target), target); }},
    {"Deleted", "was deleted", [](auto&, auto& target) { fs::remove(target); }},
    {"LinkDeleted", "was deleted", [](auto& link, auto&) { fs::remove(link); }},
    {"LinkMoved", "another file", [](auto& link, auto& target) {
       fs::remove(link);
       fs::create_symlink(TwinOf(target), link);
     }}};

// The second parameter is whether other files have taken its descriptor.
class ChangedFile : public ::testing::TestWithParam<std::tuple<FileChange, bool>> {
 protected:
  static constexpr std::int64_t kValues = 50'000;

  ChangedFile() {
    fs::create_symlink(target_, link_);
    model_ = Checkpoint::Open(link_);
  }

  void Change() {
    if (std::get<1>(GetParam())) crowd_ = CrowdThePool();
    std::get<0>(GetParam()).apply(link_, target_);
  }

  auto IsRefused() const {
    return ThrowsWith<IoError>(link_.string(), std::get<0>(GetParam()).cause);
  }

  TempDir dir_;
  Path target_ = dir_.Write("blob", ZeroWeights(kValues));
  Path link_ = dir_ / "model.safetensors";
  Checkpoint model_;
  std::vector<FilePtr> crowd_;
};

TEST_P(ChangedFile, IsRefusedByEveryKindOfRead) {
  ASSERT_THAT(model_, ::testing::AllOf(AllZero(), IsIntact()));
  Change();
  EXPECT_THAT([&] { ::testing::Value(model_, AllZero()); }, IsRefused());
  EXPECT_THAT([&] { ::testing::Value(model_, IsIntact()); }, IsRefused());
  EXPECT_THAT([&] { Values(model_.at("w")); }, IsRefused());
}

TEST_P(ChangedFile, IsRefusedAfterItsLastByteWasRead) {
  std::atomic<std::int64_t> seen = 0;
  const Checkpoint watched = model_.Map([&](double value) {
    if (++seen == kValues) Change();
    return value;
  });
  EXPECT_THAT([&] { ::testing::Value(watched, AllZero()); }, IsRefused());
}

INSTANTIATE_TEST_SUITE_P(, ChangedFile,
                         ::testing::Combine(::testing::ValuesIn(kFileChanges), ::testing::Bool()),
                         [](const auto& test) {
                           return std::get<0>(test.param).name +
                                  (std::get<1>(test.param) ? "InACrowd" : "Alone");
                         });

TEST(ChangedIndex, IsNotIntact) {
  const TempDir dir;
  const Checkpoint model = Checkpoint::Open(CopyOfData("safetensors/sharded", dir / "model"));
  OverwriteLastByte(dir / "model/model.safetensors.index.json");
  EXPECT_THAT([&] { ::testing::Value(model, IsIntact()); }, ThrowsWith<IoError>("index.json"));
}

TEST(UnchangedFile, SurvivesAChdirOtherReadersAndChangesBesideIt) {
  const TempDir dir;
  const Path weights = dir.Write("a.safetensors", ZeroWeights(4));
  const Checkpoint neighbour = Checkpoint::Open(dir.Write("b.safetensors", ZeroWeights(4)));
  ASSERT_THAT(neighbour, AllZero());
  const Path start = fs::current_path();
  fs::current_path(dir.path());
  const Checkpoint model = Checkpoint::Open("a.safetensors");
  fs::current_path(start);

  OverwriteLastByte(dir / "b.safetensors");
  fs::copy_file(weights, dir / "copy");
  EXPECT_THAT(model, ::testing::AllOf(AllZero(), IsIntact()));
  const std::vector<FilePtr> crowd = CrowdThePool();
  EXPECT_THAT(model, ::testing::AllOf(AllZero(), IsIntact()));
}

TEST(UnchangedFile, MayBeAScratchFileThatACallbackReadsAndReplaces) {
  const TempDir dir;
  const Checkpoint model({{"a", Gaussian({4}, 1)}, {"b", Gaussian({4}, 2)}});
  const auto through_a_file = [&](const std::string& name, const Tensor&) {
    fs::remove(dir / "note");
    fs::remove(dir / "scratch");
    EXPECT_EQ(ReadJson(dir.Write("note", '"' + name + '"')), name);
    EXPECT_EQ(ReadBytes(dir / "note").size(), 3);
    const Tensor stored = Checkpoint::Open(dir.Write("scratch", ZeroWeights(4))).at("w");
    EXPECT_THAT(stored, AllZero());
    return stored;
  };
  EXPECT_THAT(model.MapTensors(through_a_file), AllZero());
}

class Watch : public ::testing::Test {
 protected:
  TempDir dir_;
  FilePtr file_ = File::Open(dir_.Write("watched", "text"));
};

TEST_F(Watch, CoversAFileThatAnEarlierPartOfThePassRead) {
  const auto pass = [&] {
    WatchingReads([&] { ReadString(*file_, 0, 1); });
    OverwriteLastByte(file_->path());
  };
  EXPECT_THAT([&] { WatchingReads(pass); }, ThrowsWith<IoError>("watched"));
}

TEST_F(Watch, CoversOtherThreads) {
  const ScopedEnv threads("CKPTEST_THREADS", "2");
  std::atomic<bool> was_read = false;
  const auto pass = [&] {
    detail::ParallelFor(2, [&](std::size_t, int worker) {
      if (worker == 1) was_read = !ReadString(*file_, 0, 1).empty();
      if (worker == 1) was_read.notify_all();
      was_read.wait(false);
    });
    OverwriteLastByte(file_->path());
  };
  EXPECT_THAT([&] { WatchingReads(pass); }, ThrowsWith<IoError>("watched"));
}

TEST_F(Watch, BlamesTheChangeForWhatLooksLikeDamage) {
  const auto parse = [&] {
    if (ReadString(*file_, 0, 4) != "good") throw ArtifactError("damaged");
  };
  EXPECT_THAT([&] { WatchingReads(parse); }, ThrowsWith<ArtifactError>("damaged"));
  OverwriteLastByte(file_->path());
  EXPECT_THAT([&] { WatchingReads(parse); }, ThrowsWith<IoError>("was written to"));
}

}  // namespace
}  // namespace ckptest::test
