// What the fuzzers share. Each defines Fuzz, which gives its input to one parser. An ArtifactError
// is a proper answer to bad input; any other exception, a crash or a hang is a finding.
#pragma once

#include <initializer_list>
#include <set>
#include <string_view>
#include <utility>

#include "ckptest/checkpoint.h"

namespace ckptest::fuzz {

void Fuzz(std::string_view input);

// The lower limit keeps the work that one input may cause well under libFuzzer's timeout.
inline constexpr OpenOptions kSmallHeaders = {.max_header_bytes = 4 << 20};

// A file or folder under tests/data.
Path DataPath(const Path& relative);

// A folder that is removed when the fuzzer exits.
const Path& ScratchFolder();
Path WriteScratch(const Path& relative, std::string_view content);

// Opens a checkpoint, and reads its metadata, its checksums and a little of each tensor.
void Exercise(const Path& path);

// Reads the last value of each tensor, which is where a wrong size or offset shows.
void ReadLastValues(const Checkpoint& checkpoint);

// For inputs that stand in for one part of a sound checkpoint, which their first line names.
std::pair<std::string_view, std::string_view> SplitFirstLine(std::string_view input);

// Copies these folders of tests/data to the scratch folder. Gives the names of all the files and
// folders below them, such as "dcp/four_ranks/.metadata".
std::set<Path> CopyToScratch(std::initializer_list<Path> folders);

// Gives a file in the scratch folder another content, until it goes out of scope. Then the file is
// as in tests/data again, even if the input was refused.
class Replacement {
 public:
  Replacement(Path name, std::string_view content);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

 private:
  Path name_;
};

}  // namespace ckptest::fuzz
