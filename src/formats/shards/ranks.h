// Files named like consolidated.00.pth or mp_rank_00_model_states.pt. Each holds one
// tensor-parallel rank's slices, and nothing records along which axes they were cut, so they are
// never joined. If there is only one rank, its file is the whole model.
#pragma once

#include <string>
#include <vector>

#include "formats/index.h"

namespace ckptest::detail {

// Throws ArtifactError if a folder's `candidates` are several ranks of one model.
void RefuseTensorParallelRanks(const Path& folder, const std::vector<std::string>& candidates);

// If `file`, which `index` was read from, is one rank of several, says so on the artifact. Returns
// the names of the ranks' files that are absent.
std::vector<std::string> NoteTensorParallelRank(const Path& file, const OpenOptions& options,
                                                Index& index);

}  // namespace ckptest::detail
