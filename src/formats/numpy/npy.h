// .npy, and .npz: a zip of .npy files.
#pragma once

#include <string_view>

#include "formats/index.h"
#include "formats/zip/zip_archive.h"

namespace ckptest::detail {

inline constexpr Format kNpyFormat = {"npy"};
inline constexpr Format kNpzFormat = {"npz"};

inline bool StartsAsNpy(std::string_view head) { return head.starts_with("\x93NUMPY"); }
Index ReadNpy(const FilePtr& file, const OpenOptions& options);

bool IsNpyMember(const ZipMember& member);
bool IsNpz(const ZipArchive& zip);
Index ReadNpz(ZipArchive& zip, const OpenOptions& options);

}  // namespace ckptest::detail
