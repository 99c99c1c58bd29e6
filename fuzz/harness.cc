#include "harness.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>

#include "support/exercise.h"

namespace ckptest::fuzz {
namespace {

struct Scratch {
  Scratch() {
    std::string pattern = std::filesystem::temp_directory_path() / "ckptest-fuzz-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
    path = pattern;
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  Path path;
};

}  // namespace

Path DataPath(const Path& relative) { return CKPTEST_TEST_DATA / relative; }

const Path& ScratchFolder() {
  static const Scratch scratch;
  return scratch.path;
}

Path WriteScratch(const Path& relative, std::string_view content) {
  Path path = ScratchFolder() / relative;
  // A new file, since some file systems flush one that is truncated and written again.
  std::filesystem::remove(path);
  if (!(std::ofstream(path, std::ios::binary) << content << std::flush)) {
    throw std::runtime_error("cannot write " + path.string());
  }
  return path;
}

void Exercise(const Path& path) { test::OpenAndExercise(path, kSmallHeaders); }

void ReadLastValues(const Checkpoint& checkpoint) {
  for (const std::string& name : checkpoint.names()) {
    const Tensor tensor = checkpoint.at(name);
    double last = 0;
    if (tensor.size() > 0) tensor.Read(tensor.size() - 1, {&last, 1});
  }
}

std::pair<std::string_view, std::string_view> SplitFirstLine(std::string_view input) {
  const std::size_t end = input.find('\n');
  return {input.substr(0, end), end == input.npos ? "" : input.substr(end + 1)};
}

std::set<Path> CopyToScratch(std::initializer_list<Path> folders) {
  std::set<Path> names;
  for (const Path& folder : folders) {
    const Path copy = ScratchFolder() / folder;
    std::filesystem::copy(DataPath(folder), copy, std::filesystem::copy_options::recursive);
    for (const auto& entry : std::filesystem::recursive_directory_iterator(copy)) {
      names.insert(entry.path().lexically_relative(ScratchFolder()));
    }
  }
  return names;
}

Replacement::Replacement(Path name, std::string_view content) : name_(std::move(name)) {
  WriteScratch(name_, content);
}

Replacement::~Replacement() {
  std::filesystem::remove(ScratchFolder() / name_);
  if (std::filesystem::exists(DataPath(name_))) {
    std::filesystem::copy(DataPath(name_), ScratchFolder() / name_);
  }
}

}  // namespace ckptest::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  ckptest::test::AllowingRefusal([&] {
    ckptest::fuzz::Fuzz({reinterpret_cast<const char*>(data), size});
  });
  return 0;
}
