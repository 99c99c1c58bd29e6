// The first line names a file under tests/data/dcp, such as "four_ranks/.metadata". The rest takes
// its place in that checkpoint.
#include <filesystem>
#include <map>
#include <string>

#include "harness.h"
#include "io/file.h"

namespace ckptest::fuzz {
namespace {

// Copies the checkpoints to the scratch folder, and returns their files' contents.
std::map<std::string, std::string> CopySoundSaves() {
  std::filesystem::copy(DataPath("dcp"), ScratchFolder(), std::filesystem::copy_options::recursive);
  std::map<std::string, std::string> contents;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(ScratchFolder())) {
    if (!entry.is_regular_file()) continue;
    const detail::FilePtr file = detail::File::Open(entry);
    contents[entry.path().lexically_relative(ScratchFolder())] = ReadString(*file, 0, file->size());
  }
  return contents;
}

}  // namespace

void Fuzz(std::string_view input) {
  static const std::map<std::string, std::string> sound_files = CopySoundSaves();
  const auto [name, content] = SplitFirstLine(input);
  const auto sound = sound_files.find(std::string(name));
  if (sound == sound_files.end()) return;
  Exercise(WriteScratch(name, content).parent_path());
  WriteScratch(name, sound->second);
}

}  // namespace ckptest::fuzz
