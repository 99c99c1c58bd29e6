// Which failures of a system call are facts about a path, and which say nothing about it.
#pragma once

#include <cerrno>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {

inline bool MeansAbsent(int code) { return code == ENOENT || code == ENOTDIR; }

// Nobody could read a file there: a loop of links, a socket, a name that is too long.
inline bool MeansUnusable(int code) {
  return code == ELOOP || code == ENXIO || code == ENAMETOOLONG;
}

// "<path>: <failure>: <the system's words>". It is an IoError unless it is a fact about the path.
[[noreturn]] inline void ThrowSystemError(const std::filesystem::path& path,
                                          std::string_view failure, int code) {
  const std::string cause = Cat(failure, ": ", std::generic_category().message(code));
  if (MeansAbsent(code) || MeansUnusable(code)) ThrowArtifactError(path, cause);
  ThrowIoError(path, cause);
}

}  // namespace ckptest::detail
