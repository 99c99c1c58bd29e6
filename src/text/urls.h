// A URL travels in a path, like a file's name. These two need no network and no libcurl.
#pragma once

#include <filesystem>
#include <string>

namespace ckptest::detail {

// Whether it starts with "hf://", "http://" or "https://", in either case.
bool IsUrl(const std::filesystem::path& path);

// What may be shown or written of a path, not yet escaped. PathText uses it. A URL loses its user,
// password, query and fragment: "https://me:pw@host/a.gguf?key=1" gives "https://host/a.gguf".
std::string WithoutSecrets(const std::filesystem::path& path);

}  // namespace ckptest::detail
