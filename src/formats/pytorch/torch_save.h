// torch.save's zip, which TorchScript and libtorch share, and its format from before PyTorch 1.6.
#pragma once

#include <string_view>

#include "formats/index.h"
#include "formats/zip/zip_archive.h"

namespace ckptest::detail {

inline constexpr Format kTorchSaveFormat = {"torch.save"};
inline constexpr Format kTorchScriptFormat = {"TorchScript"};
inline constexpr Format kLegacyTorchFormat = {"legacy torch.save"};

bool IsTorchZip(const ZipArchive& zip);
Index ReadTorchZip(ZipArchive& zip, const OpenOptions& options);

// `head` is the file's first bytes.
bool IsLegacyTorch(std::string_view head);
Index ReadLegacyTorch(const FilePtr& file, const OpenOptions& options);

}  // namespace ckptest::detail
