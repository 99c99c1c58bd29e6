// What the Hub's replies say. A reply that no Hub would send is an IoError that names `shown`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "io/http/exchange.h"
#include "io/http/url.h"

namespace ckptest::detail {

// The size of each file of a folder, and nothing for each subfolder.
using HubListing = std::map<std::string, std::optional<std::int64_t>>;

bool IsCommitHash(const std::string& revision);

std::string CommitIn(const HttpReply& reply, const std::filesystem::path& shown);

// Adds one page of a folder's listing. `prefix` is the folder, such as "onnx/", or "" for the top.
void AddListedEntries(const HttpReply& reply, const std::string& prefix, HubListing& listing,
                      const std::filesystem::path& shown);

// Where a listing goes on, unless `reply` is its last page. Only the query differs from `asked`, so
// the token stays with the endpoint even if a mirror's link leads elsewhere.
std::optional<Url> NextPage(const Url& asked, const HttpReply& reply,
                            const std::filesystem::path& shown);

}  // namespace ckptest::detail
