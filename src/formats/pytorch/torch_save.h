// torch.save's zip, which TorchScript and libtorch share. ReadLegacyTorch is in formats/readers.h.
#pragma once

#include "formats/index.h"
#include "formats/zip/zip_archive.h"

namespace ckptest::detail {

Index ReadTorchZip(ZipArchive& zip, const OpenOptions& options);

}  // namespace ckptest::detail
