// Ranks that save without collectives each write their own copy of a chunk that they share, and
// each resumes from its own.
#pragma once

#include <string>
#include <vector>

#include "formats/dcp/store.h"

namespace ckptest::detail {

// Whether the CRCs of two copies differ. Only headers are read.
bool CrcsTellCopiesApart(const DcpStore& store, const DcpEntry& entry, const DcpChunk& chunk);

// One line for each tensor with copies that differ although no CRC says so. It reads the values of
// the copies for which no CRC vouches.
std::vector<std::string> FindUnlikeCopies(const DcpStore& store);

}  // namespace ckptest::detail
