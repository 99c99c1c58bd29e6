// The first line names a zip in tests/data/pytorch or modules, and the rest takes the place of its
// data.pkl, so that a pickle can change its size and still find its storages. Any other input is
// opened as it is, which suits the legacy format: that is pickles from its first byte.
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "formats/zip/zip_archive.h"
#include "harness.h"

namespace ckptest::fuzz {
namespace {

using Members = std::vector<std::pair<std::string, std::string>>;

std::map<std::string, Members> ReadSoundArchives() {
  std::map<std::string, Members> archives;
  std::vector<std::filesystem::path> paths;
  for (const char* folder : {"pytorch", "modules"}) {
    paths.insert(paths.end(), std::filesystem::directory_iterator(DataPath(folder)), {});
  }
  for (const std::filesystem::path& entry : paths) {
    const detail::FilePtr file = detail::File::Open(entry);
    if (ReadString(*file, 0, 4) != detail::kZipMagic) continue;
    detail::ZipArchive zip(detail::Region::Whole(file), {});
    for (const detail::ZipMember& member : zip.members()) {
      archives[entry.filename()].emplace_back(member.name, zip.Read(member));
    }
  }
  return archives;
}

std::string Field(std::uint64_t value, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

// Stored, and with no CRCs.
std::string ZipWithPickle(const Members& members, std::string_view pickle) {
  std::string body;
  std::string directory;
  for (const auto& [name, original] : members) {
    const std::string_view content = name.ends_with("/data.pkl") ? pickle : original;
    const std::string common = std::string(14, '\0') + Field(content.size(), 4) +
                               Field(content.size(), 4) + Field(name.size(), 4);
    directory += "PK\1\2" + Field(0, 2) + common + std::string(10, '\0');
    directory += Field(body.size(), 4) + name;
    body.append("PK\3\4").append(common).append(name).append(content);
  }
  return body + directory + "PK\5\6" + Field(0, 4) + Field(members.size(), 2) +
         Field(members.size(), 2) + Field(directory.size(), 4) + Field(body.size(), 6);
}

}  // namespace

void Fuzz(std::string_view input) {
  static const std::map<std::string, Members> archives = ReadSoundArchives();
  const auto [name, pickle] = SplitFirstLine(input);
  if (const auto archive = archives.find(std::string(name)); archive != archives.end()) {
    Exercise(WriteScratch("input.pt", ZipWithPickle(archive->second, pickle)));
  } else if (input.starts_with('\x80') || input.starts_with('L')) {
    Exercise(WriteScratch("input.pt", input));
  }
}

}  // namespace ckptest::fuzz
