// Says what a file is when it is not a checkpoint. Each description is a clause to follow a colon:
// "it is a Git LFS pointer to 523 MiB; fetch the content with `git lfs pull`".
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/file.h"

namespace ckptest::detail {

// The first bytes of a file: enough to tell what it is.
std::string ReadHead(const File& file);

// Whether it is what Git LFS or git-annex leaves in place of a file that was not fetched.
bool IsPointerToContent(std::string_view head);

// What a failed download or checkout leaves in place of any file: nothing, zeros, a pointer, a
// page.
std::optional<std::string> DescribePlaceholder(std::string_view head);

// A placeholder, another file format, or else how the file starts.
std::string DescribeNonCheckpoint(std::string_view head);

// Whether the bytes are free of control characters other than white space.
bool LooksLikeText(std::string_view bytes);

}  // namespace ckptest::detail
