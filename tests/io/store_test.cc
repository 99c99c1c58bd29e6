#include "io/store.h"

#include <sys/stat.h>

#include <filesystem>

#include "support/failing_io.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using detail::EntryKind;
using ::testing::ElementsAre, ::testing::FieldsAre;

class DiskStore : public ::testing::Test {
 protected:
  DiskStore() {
    dir_.Write("file", "x");
    dir_.Write("folder/inner", "x");
    std::filesystem::create_symlink("file", dir_ / "link");
    std::filesystem::create_symlink("folder", dir_ / "linked folder");
  }

  static bool IsRefusedAsAFact(const Path& path) {
    try {
      detail::File::Open(path);
    } catch (const IoError&) {
      return false;
    } catch (const ArtifactError&) {
      return true;
    }
    return false;
  }

  TempDir dir_;
};

TEST_F(DiskStore, ListsInOrderAndFollowsLinks) {
  std::filesystem::create_symlink("nowhere", dir_ / ".dangling");
  EXPECT_THAT(detail::ListFolder(dir_.path()),
              ElementsAre(FieldsAre(".dangling", EntryKind::kOther, true),
                          FieldsAre("file", EntryKind::kFile, false),
                          FieldsAre("folder", EntryKind::kFolder, false),
                          FieldsAre("link", EntryKind::kFile, true),
                          FieldsAre("linked folder", EntryKind::kFolder, true)));
  EXPECT_THAT(detail::ListFileNames(dir_.path()), ElementsAre(".dangling", "file", "link"));
  EXPECT_TRUE(detail::IsFile(dir_ / "link"));
  EXPECT_TRUE(detail::IsFolder(dir_ / "linked folder"));
}

TEST_F(DiskStore, AbsenceIsAFact) {
  for (const char* name : {"gone", "gone/inner", "file/inner"}) {
    EXPECT_TRUE(detail::IsAbsent(dir_ / name)) << name;
    EXPECT_TRUE(IsRefusedAsAFact(dir_ / name)) << name;
    EXPECT_THAT([&] { detail::ListFolder(dir_ / name); }, ThrowsWith<ArtifactError>(name));
  }
}

TEST_F(DiskStore, WhatNobodyCouldReadIsThereAndIsNoFile) {
  std::filesystem::create_symlink("nowhere", dir_ / "dangling");
  std::filesystem::create_symlink("loop", dir_ / "loop");
  ASSERT_EQ(mkfifo((dir_ / "pipe").c_str(), 0600), 0);
  for (const char* name : {"dangling", "loop", "pipe", "folder"}) {
    EXPECT_FALSE(detail::IsAbsent(dir_ / name)) << name;
    EXPECT_FALSE(detail::IsFile(dir_ / name)) << name;
    EXPECT_TRUE(IsRefusedAsAFact(dir_ / name)) << name;
  }
}

TEST_F(DiskStore, GivesNoAnswerWithoutPermission) {
  const DeniedAccess denied(dir_, dir_ / "folder");
  const auto refuses = ThrowsWith<IoError>("folder", "Permission denied");
  EXPECT_THAT([&] { detail::IsAbsent(dir_ / "folder/gone"); }, refuses);
  EXPECT_THAT([&] { detail::IsFile(dir_ / "folder/inner"); }, refuses);
  EXPECT_THAT([&] { detail::ListFolder(dir_ / "folder"); }, refuses);
  EXPECT_THAT([&] { detail::File::Open(dir_ / "folder/inner"); }, refuses);
}

}  // namespace
}  // namespace ckptest::test
