// What a URL names on the Hub. These are all one file:
//
//   hf://owner/name/config.json
//   hf://owner/name@main/config.json
//   https://huggingface.co/owner/name/blob/main/config.json
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ckptest::detail {

struct HubAddress {
  std::string kind = "models";  // Or "datasets" or "spaces".
  std::string id = {};          // "owner/name"
  std::string revision = "main";
  std::vector<std::string> parts = {};  // Of the path inside the repository.

  // Nothing for a URL that is not the Hub's. Throws ArtifactError for a malformed hf://.
  static std::optional<HubAddress> Of(const std::filesystem::path& url);

  std::string repository() const;      // "owner/name", or "datasets/owner/name".
  std::filesystem::path path() const;  // With hf:// and the revision.
};

}  // namespace ckptest::detail
