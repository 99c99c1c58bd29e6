// What the fuzzers share. Each defines Fuzz, which gives its input to one parser. An ArtifactError
// is a proper answer to bad input; any other exception, a crash or a hang is a finding.
#pragma once

#include <string_view>
#include <utility>

#include "ckptest/checkpoint.h"

namespace ckptest::fuzz {

void Fuzz(std::string_view input);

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

}  // namespace ckptest::fuzz
