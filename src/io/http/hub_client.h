// The Hub's protocol. Each call makes its requests anew, and errors name the path that it is given.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "io/file.h"
#include "io/http/exchange.h"
#include "io/http/hub_address.h"
#include "io/http/hub_replies.h"
#include "io/http/url.h"

namespace ckptest::detail {

class HubClient {
 public:
  // From the environment. Throws IoError if that says to stay offline.
  explicit HubClient(const std::filesystem::path& shown);

  // Clients with the same key are given the same answers. It is secret.
  std::string key() const { return endpoint_.text() + ' ' + token_; }

  // Throws ArtifactError if the repository has no such revision.
  std::string CommitOf(const HubAddress& address, const std::filesystem::path& shown) const;

  // For these two, the address's revision is a commit.
  HubListing List(const HubAddress& folder) const;
  FilePtr Open(const HubAddress& file, std::int64_t size) const;

 private:
  Url UrlOf(const std::string& path) const;
  HttpReply Ask(const Url& url, const HubAddress& about, const std::filesystem::path& shown) const;

  Url endpoint_;
  std::string token_;
};

}  // namespace ckptest::detail
