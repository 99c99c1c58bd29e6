#include <sys/stat.h>

#include <nlohmann/json.hpp>
#include <string>

#include "ckptest/bundle.h"
#include "evidence/object_file.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsSupersetOf;
using ::testing::Key;
using ::testing::Pair;

std::string ObjectBytes(const std::string& name) { return ReadFile(DataPath("objects/" + name)); }

TEST(ReadBytes, GivesAPlainFileAsItIs) {
  const TempDir dir;
  EXPECT_EQ(ReadBytes(DataPath("objects/macho_arm64.o")), ObjectBytes("macho_arm64.o"));
  EXPECT_EQ(ReadBytes(dir.Write("empty", "")), "");
  EXPECT_EQ(ReadBytes(dir.Write("already_inflated.gz", "text")), "text");
}

TEST(ReadBytes, InflatesGzipWhateverItsName) {
  const TempDir dir;
  EXPECT_EQ(ReadBytes(dir.Write("blob", ObjectBytes("macho_arm64.o.gz"))),
            ObjectBytes("macho_arm64.o"));
}

TEST(ReadBytes, JoinsMembersAndSkipsPadding) {
  const TempDir dir;
  const std::string member = ObjectBytes("macho_arm64.o.gz");
  EXPECT_EQ(ReadBytes(dir.Write("two.gz", member + member + std::string(512, '\0'))),
            ObjectBytes("macho_arm64.o") + ObjectBytes("macho_arm64.o"));
}

TEST(ReadBytes, RefusesAStreamCutAnywhere) {
  const TempDir dir;
  const std::string member = ObjectBytes("macho_arm64.o.gz");
  for (std::size_t size = 0; size < 2 * member.size(); ++size) {
    if (size == member.size()) continue;
    const Path cut = dir.Write(std::to_string(size) + "/cut.gz", (member + member).substr(0, size));
    EXPECT_THAT([&] { ReadBytes(cut); }, ThrowsWith<ArtifactError>("cut.gz", "truncated")) << size;
  }
}

TEST(ReadBytes, RefusesAWrongChecksumAndTrailingData) {
  const TempDir dir;
  std::string member = ObjectBytes("macho_arm64.o.gz");
  EXPECT_THAT([&] { ReadBytes(dir.Write("more.gz", member + "more")); },
              ThrowsWith<ArtifactError>("more.gz", "other data follows"));
  member[member.size() - 8] ^= 1;
  EXPECT_THAT([&] { ReadBytes(dir.Write("crc.gz", member)); },
              ThrowsWith<ArtifactError>("crc.gz", "damaged", "incorrect data check"));
}

TEST(ReadBytes, StopsAtTheLimit) {
  const std::int64_t size = std::ssize(ObjectBytes("macho_arm64.o"));
  for (const char* name : {"objects/macho_arm64.o", "objects/macho_arm64.o.gz"}) {
    EXPECT_EQ(std::ssize(ReadBytes(DataPath(name), {.max_bytes = size})), size);
    EXPECT_THAT([&] { ReadBytes(DataPath(name), {.max_bytes = size - 1}); },
                ThrowsWith<ArtifactError>(name, "limit", "ReadOptions::max_bytes"));
  }
}

TEST(ReadBytes, ReadsLongContentAndRefusesABombByDefault) {
  const TempDir dir;
  const std::string member = ObjectBytes("zeros_8MiB.gz");
  const auto with_members = [&](int count) {
    std::string all;
    for (int i = 0; i < count; ++i) all += member;
    return dir.Write("zeros.gz", all + ObjectBytes("macho_arm64.o.gz"));
  };
  EXPECT_TRUE(ReadBytes(with_members(5)) ==
              std::string(40 << 20, '\0') + ObjectBytes("macho_arm64.o"));
  EXPECT_THAT([&] { ReadBytes(with_members(32)); }, ThrowsWith<ArtifactError>("limit of 256"));
}

TEST(ReadBytes, RefusesWhatIsNoFile) {
  const TempDir dir;
  EXPECT_THAT([&] { ReadBytes(dir / "absent"); }, ThrowsWith<ArtifactError>("absent"));
  EXPECT_THROW(ReadBytes(dir.path()), ArtifactError);
}

ObjectFile ParseObjectBytes(const std::string& bytes) {
  static const TempDir dir;
  static const detail::Region file =
      detail::Region::Whole(detail::File::Open(dir.Write("kernel.o", "")));
  return detail::ParseObjectFile(
      file.DecodedAs(detail::BorrowedBytes(std::as_bytes(std::span(bytes)))));
}

std::uint64_t LittleEndianAt(const std::string& bytes, std::size_t offset, int width) {
  std::uint64_t value = 0;
  for (int i = width - 1; i >= 0; --i) value = value << 8 | std::uint8_t(bytes.at(offset + i));
  return value;
}

std::string Patched(std::string bytes, std::size_t offset, int width, std::uint64_t value) {
  for (int i = 0; i < width; ++i) bytes.at(offset + i) = static_cast<char>(value >> 8 * i);
  return bytes;
}

const std::map<std::string, std::string> kObjectKinds = {
    {"elf_x86_64.o", "ELF x86_64"},   {"elf_arm64.o", "ELF arm64"},
    {"elf_s390x.o", "ELF s390x"},     {"elf_repeated_names.o", "ELF x86_64"},
    {"elf_library.so", "ELF x86_64"}, {"macho_x86_64.o", "Mach-O x86_64"},
    {"macho_arm64.o", "Mach-O arm64"}};

TEST(ReadObject, AgreesWithLlvm) {
  const auto by_llvm = nlohmann::json::parse(ObjectBytes("sections.json"));
  for (const auto& [name, kind] : kObjectKinds) {
    const ObjectFile object = ReadObject(DataPath("objects/" + name));
    EXPECT_EQ(object.format + " " + object.machine, kind);
    // llvm-size leaves out the tables of symbols and relocations.
    const auto sizes = by_llvm.at(name).get<std::map<std::string, std::int64_t>>();
    EXPECT_THAT(object.section_sizes, IsSupersetOf(sizes)) << name;
  }
}

TEST(ReadObject, InflatesGzipWithinTheLimit) {
  const Path packed = DataPath("objects/macho_arm64.o.gz");
  EXPECT_EQ(ReadObject(packed).section_sizes,
            ReadObject(DataPath("objects/macho_arm64.o")).section_sizes);
  EXPECT_THAT([&] { ReadObject(packed, {.max_bytes = 100}); }, ThrowsWith<ArtifactError>("limit"));
}

TEST(ReadObject, FindsCountsTooLargeForTheElfHeader) {
  const std::string plain = ObjectBytes("elf_x86_64.o");
  const std::size_t table = LittleEndianAt(plain, 40, 8);
  std::string extended = Patched(Patched(plain, 60, 2, 0), 62, 2, 0xffff);
  extended = Patched(extended, table + 32, 8, LittleEndianAt(plain, 60, 2));
  extended = Patched(extended, table + 40, 4, LittleEndianAt(plain, 62, 2));
  EXPECT_EQ(ParseObjectBytes(extended).section_sizes, ParseObjectBytes(plain).section_sizes);
}

TEST(ReadObject, SaysWhatElseAFileIs) {
  for (const char* name : {"objects/elf_32bit.o", "objects/macho_32bit.o"}) {
    EXPECT_THAT([&] { ReadObject(DataPath(name)); },
                ThrowsWith<ArtifactError>(name, "32-bit", "unsupported"));
  }
  EXPECT_THAT([] { ParseObjectBytes("!<arch>\n"); }, ThrowsWith<ArtifactError>("static library"));
  EXPECT_THAT([] { ParseObjectBytes("int main() {}"); },
              ThrowsWith<ArtifactError>("kernel.o: it is neither ELF nor Mach-O"));
}

TEST(ReadObject, RefusesAnObjectCutAnywhere) {
  for (const auto& [name, kind] : kObjectKinds) {
    const std::string whole = ObjectBytes(name);
    for (std::size_t size = 0; size < whole.size(); ++size) {
      EXPECT_THROW(ParseObjectBytes(whole.substr(0, size)), ArtifactError)
          << name << " at " << size;
    }
  }
}

TEST(ReadObject, RefusesHeadersThatPointOutside) {
  const std::string elf = ObjectBytes("elf_x86_64.o");
  const std::string mach = ObjectBytes("macho_arm64.o");
  const std::size_t text = LittleEndianAt(elf, 40, 8) + 2 * 64;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {Patched(elf, 40, 8, ~0ULL - 8), "the section table"},
      {Patched(elf, 60, 2, 60000), "the section table"},
      {Patched(elf, 62, 2, 500), "section 500"},
      {Patched(elf, text, 4, 1 << 20), "the name of section 2"},
      {Patched(elf, text + 24, 8, ~0ULL), "\".text\""},
      {Patched(elf, text + 32, 8, ~0ULL), "\".text\""},
      {Patched(ObjectBytes("elf_library.so"), 64 + 32, 8, 1 << 20), "segment 0"},
      {Patched(mach, 16, 4, ~0U), "load command"},
      {Patched(mach, 20, 4, ~0U), "load commands"},
      {Patched(mach, 36, 4, 0), "load command 0"},
      {Patched(mach, 96, 4, 1000), "the sections of a segment"},
      {Patched(mach, 104 + 40, 8, 1 << 20), "\"__text\""},
      {Patched(mach, 104 + 60, 4, 1 << 20), "the relocation table"}};
  for (const auto& damaged : cases) {
    EXPECT_THAT([&] { ParseObjectBytes(damaged.first); },
                ThrowsWith<ArtifactError>("kernel.o", damaged.second, "outside"));
  }
}

TEST(ReadObject, ReadsOrRefusesAnyChangedByte) {
  for (const char* name : {"elf_x86_64.o", "macho_arm64.o"}) {
    const std::string whole = ObjectBytes(name);
    int refused = 0;
    for (std::size_t at = 0; at < whole.size(); ++at) {
      for (const int value : {0x00, 0x80, 0xff}) {
        try {
          const ObjectFile object = ParseObjectBytes(Patched(whole, at, 1, value));
          for (const auto& [section, size] : object.section_sizes) EXPECT_GE(size, 0) << section;
        } catch (const ArtifactError&) {
          ++refused;
        }
      }
    }
    EXPECT_GT(refused, 100) << name;
  }
}

// From FIPS 180-4's examples.
constexpr char kDigestOfAbc[] = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
constexpr char kDigestOfNothing[] =
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

TEST(TreeDigests, CoversEveryFileByItsRelativePath) {
  const TempDir dir;
  dir.Write(".hidden", "");
  dir.Write("a/b/c.txt", "abc");
  std::filesystem::create_directory(dir / "empty");
  for (const Path& root : {dir.path(), dir / "", dir / "a/.."}) {
    EXPECT_THAT(TreeDigests(root),
                ElementsAre(Pair(".hidden", kDigestOfNothing), Pair("a/b/c.txt", kDigestOfAbc)));
  }
}

TEST(TreeDigests, FollowsLinksWithoutGoingInCircles) {
  const TempDir dir;
  dir.Write("blobs/1", "abc");
  dir.Write("root/run/log", "");
  std::filesystem::create_symlink("../blobs/1", dir / "root/file");
  std::filesystem::create_directory_symlink("../blobs", dir / "root/outside");
  std::filesystem::create_directory_symlink(".", dir / "blobs/again");
  std::filesystem::create_directory_symlink("run", dir / "root/latest");
  std::filesystem::create_directory_symlink("..", dir / "root/run/up");
  EXPECT_THAT(TreeDigests(dir / "root"),
              ElementsAre(Pair("file", kDigestOfAbc), Key("outside/1"), Key("run/log")));
  std::filesystem::create_directory_symlink("..", dir / "root/above");
  EXPECT_THAT([&] { TreeDigests(dir / "root"); }, ThrowsWith<ArtifactError>("root/above"));
}

TEST(TreeDigests, RefusesWhatItCannotDigest) {
  const TempDir dir;
  EXPECT_THAT([&] { TreeDigests(dir.path()); }, ThrowsWith<ArtifactError>("no files"));
  EXPECT_THAT([&] { TreeDigests(dir / "absent"); }, ThrowsWith<ArtifactError>("absent"));
  EXPECT_THAT([&] { TreeDigests(dir.Write("a/file", "")); }, ThrowsWith<ArtifactError>("a/file"));
  std::filesystem::create_symlink("gone", dir / "a/dangling");
  EXPECT_THAT([&] { TreeDigests(dir / "a"); }, ThrowsWith<ArtifactError>("dangling"));
  dir.Write("b/file", "");
  ASSERT_EQ(mkfifo((dir / "b/pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { TreeDigests(dir / "b"); }, ThrowsWith<ArtifactError>("pipe"));
}

}  // namespace
}  // namespace ckptest::test
