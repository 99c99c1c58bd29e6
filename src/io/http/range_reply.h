// Judges the reply to a request for a range, so that no other bytes are ever taken for it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "io/http/exchange.h"

namespace ckptest::detail {

// What tells one version of a file from another.
struct HttpVersion {
  std::int64_t size = 0;
  std::string tag = {};  // The ETag, or else Last-Modified. Empty if it is not known.
};

struct ReceivedRange {
  std::int64_t bytes = 0;  // How many at the start of the request's `into` are the file's.
  HttpVersion version = {};
};

// Whether it is the file, a range of it, or word that it ends before the range.
bool IsAboutTheContent(const HttpReply& reply);

// For such a reply. Throws IoError, which names `path`, if it is not what was asked for.
ReceivedRange RangeIn(const HttpReply& reply, const HttpRequest& request,
                      const std::filesystem::path& path);

// Throws IoError if they differ. The tag counts only if `opened` has one.
void RequireSameVersion(const HttpVersion& opened, const HttpVersion& now,
                        const std::filesystem::path& path);

}  // namespace ckptest::detail
