// Throwing the errors of ckptest/error.h with their parts kept apart, so that nobody has to take a
// message to pieces:
//
//   ThrowArtifactError(path, "it is cut off");  // what() is "<path>: it is cut off"
//   ...
//   catch (const ArtifactError& error) { Note(CauseOf(error, Voice::kCpp)); }
//
// Escape whatever text in a cause came from a file.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "ckptest/error.h"
#include "text/voice.h"

namespace ckptest::detail {

[[noreturn]] void ThrowArtifactError(const std::filesystem::path& path, std::string_view cause);
[[noreturn]] void ThrowIoError(const std::filesystem::path& path, std::string_view cause);

// For a message with advice, which each front end words in its own way.
[[noreturn]] void ThrowArtifactError(const std::filesystem::path& path, const Wording& cause);
[[noreturn]] void ThrowUsageError(const Wording& message);

// The whole message, and the message without its path. Both work on any Error.
std::string MessageOf(const Error& error, Voice voice);
std::string CauseOf(const Error& error, Voice voice);

}  // namespace ckptest::detail
