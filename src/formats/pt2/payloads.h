// The JSON in which a .pt2 archive says where each weight or constant of a program lies.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/stored_array.h"

namespace ckptest::detail {

struct Pt2Payload {
  std::string name;  // As in state_dict().
  std::string file;  // Beside the configuration.
  // Its type and layout, with no storage yet. Nullopt if the file is a pickle, which has its own.
  std::optional<StoredArray> array;
};

// In the order of their files' numbers. Throws ArtifactError, about `where`, if it is malformed.
std::vector<Pt2Payload> ParsePt2Payloads(std::string_view text, const Region& where,
                                         const OpenOptions& options);

}  // namespace ckptest::detail
