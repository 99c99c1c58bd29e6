#include "io/atomic_write.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>

#include "support/testing.h"

namespace ckptest::test {
namespace {

namespace fs = std::filesystem;
using detail::CreateAtomically, detail::WriteAtomically;
using ::testing::ElementsAre, ::testing::IsEmpty;

std::vector<std::string> FileNamesIn(const TempDir& dir) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(dir.path())) {
    names.push_back(entry.path().filename());
  }
  return names;
}

TEST(AtomicWrite, ReplacesByRenameAndKeepsPermissions) {
  const TempDir dir;
  const Path path = dir.Write("a", "old");
  fs::permissions(path, fs::perms(0640));
  const TempDir elsewhere;
  fs::create_hard_link(path, elsewhere / "reader");

  WriteAtomically(path, "new");
  EXPECT_EQ(ReadFile(path), "new");
  EXPECT_EQ(ReadFile(elsewhere / "reader"), "old");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms(0640));
  EXPECT_THAT(FileNamesIn(dir), ElementsAre("a"));
}

TEST(AtomicWrite, WritesThroughALink) {
  const TempDir dir;
  fs::create_symlink(dir.Write("real/a", "old"), dir / "link");
  WriteAtomically(dir / "link", "new");
  EXPECT_TRUE(fs::is_symlink(dir / "link"));
  EXPECT_EQ(ReadFile(dir / "real/a"), "new");
}

TEST(AtomicWrite, CreatesOnlyIfAbsent) {
  const TempDir dir;
  EXPECT_TRUE(CreateAtomically(dir / "a", "first"));
  EXPECT_FALSE(CreateAtomically(dir / "a", "second"));
  EXPECT_EQ(ReadFile(dir / "a"), "first");
  EXPECT_THAT(FileNamesIn(dir), ElementsAre("a"));
}

TEST(AtomicWrite, NamesThePathAndTheCause) {
  const TempDir dir;
  EXPECT_THAT([&] { WriteAtomically(dir / "no/a", ""); },
              ThrowsWith<ArtifactError>("no/a: cannot be written: its folder does not exist"));
  EXPECT_THAT([&] { WriteAtomically(dir.path(), ""); }, ThrowsWith<ArtifactError>("a directory"));
  EXPECT_THAT([&] { WriteAtomically(dir / std::string(300, 'a'), ""); },
              ThrowsWith<ArtifactError>("too long"));
  EXPECT_THAT(FileNamesIn(dir), IsEmpty());

  ASSERT_EQ(mkfifo((dir / "pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { WriteAtomically(dir / "pipe", ""); },
              ThrowsWith<ArtifactError>("not a regular file"));
}

// Passing the limit on file size raises a fatal signal in the middle of the write, as Ctrl-C might.
TEST(AtomicWriteDeathTest, AFatalSignalLeavesTheOldFileAndNothingElse) {
  const TempDir dir;
  const Path path = dir.Write("a", "old");
  const auto write_too_much = [&] {
    const rlimit no_core = {0, 0};
    const rlimit small = {4096, 4096};
    setrlimit(RLIMIT_CORE, &no_core);
    setrlimit(RLIMIT_FSIZE, &small);
    std::signal(SIGXFSZ, SIG_DFL);
    try {
      WriteAtomically(path, std::string(10000, 'x'));
    } catch (const ArtifactError&) {
      std::_Exit(1);
    }
  };
  EXPECT_EXIT(write_too_much(), ::testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(ReadFile(path), "old");
  EXPECT_THAT(FileNamesIn(dir), ElementsAre("a"));
}

}  // namespace
}  // namespace ckptest::test
