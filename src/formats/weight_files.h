// Which files are weights, without opening them as checkpoints. All of it goes by the table of
// formats, and throws IoError if it cannot be told.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

struct FormatRow;

// Whether an output must not replace `path`: it holds weights or a part of them, or looks as if it
// did. That takes in files that are cut, damaged or over a limit, pointers, indexes, the formats
// that are only named, and any other binary file, since every output is text.
bool LooksLikeWeights(const Path& path);

// Whether the name is that of an index, or of a file that holds a checkpoint that can be read.
bool IsNamedLikeACheckpoint(std::string_view name);

// The format that a name claims, even if other programs use such names too. Null if it claims none.
const FormatRow* FormatClaimedBy(std::string_view name);

// The format of the shards of an index, such as "pytorch_model.bin.index.fp16.json". Null if the
// name is no index's.
const FormatRow* FormatIndexedBy(std::string_view name);

// What a file counts as in its folder, or null if it is no weights. A broken file counts as what
// its name claims: passing over it would test some other file.
const FormatRow* FormatOfFile(const Path& path, const OpenOptions& options);

// A folder has many such files, and opening each would cost more than opening the checkpoint.
bool IsNamedLikeTextOrAPicture(const Path& name);

// What Hugging Face's Trainer and Accelerate save beside the weights: "rng_state_3.pth".
bool IsTrainerState(std::string_view name);

struct WeightFile {
  std::string name;                   // Relative to the folder.
  const FormatRow* format = nullptr;  // Null for a file or a "subfolder/" that was not looked into.
};

// The weight files of `folder` other than those `opened`, then those two levels below it, which are
// told by their names alone.
std::vector<WeightFile> FindWeightFiles(const Path& folder, const std::vector<Path>& opened,
                                        const OpenOptions& options);

}  // namespace ckptest::detail
