#include "text/errors.h"

#include <optional>
#include <utility>

#include "text/text.h"

namespace ckptest::detail {
namespace {

struct ErrorParts {
  std::optional<std::filesystem::path> path;
  std::string cause_in_cpp;
  std::string cause_in_command;

  std::string CauseIn(Voice voice) const { return Say(voice, cause_in_cpp, cause_in_command); }
  std::string MessageIn(Voice voice) const {
    return path ? Cat(PathText(*path), ": ", CauseIn(voice)) : CauseIn(voice);
  }
};

template <class Kind>
struct ErrorWithParts : Kind, ErrorParts {
  explicit ErrorWithParts(ErrorParts parts)
      : Kind(parts.MessageIn(Voice::kCpp)), ErrorParts(std::move(parts)) {}
};

}  // namespace

void ThrowArtifactError(const std::filesystem::path& path, std::string_view cause) {
  throw ErrorWithParts<ArtifactError>({path, std::string(cause), std::string(cause)});
}

void ThrowIoError(const std::filesystem::path& path, std::string_view cause) {
  throw ErrorWithParts<IoError>({path, std::string(cause), std::string(cause)});
}

void ThrowArtifactError(const std::filesystem::path& path, const Wording& cause) {
  throw ErrorWithParts<ArtifactError>({path, cause(Voice::kCpp), cause(Voice::kCommand)});
}

void ThrowUsageError(const Wording& message) {
  throw ErrorWithParts<UsageError>({std::nullopt, message(Voice::kCpp), message(Voice::kCommand)});
}

std::string MessageOf(const Error& error, Voice voice) {
  const auto* parts = dynamic_cast<const ErrorParts*>(&error);
  return parts != nullptr ? parts->MessageIn(voice) : error.what();
}

std::string CauseOf(const Error& error, Voice voice) {
  const auto* parts = dynamic_cast<const ErrorParts*>(&error);
  return parts != nullptr ? parts->CauseIn(voice) : error.what();
}

}  // namespace ckptest::detail
