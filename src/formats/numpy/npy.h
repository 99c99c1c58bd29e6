// .npz: a zip of .npy files. ReadNpy is in formats/readers.h.
#pragma once

#include "formats/index.h"
#include "formats/zip/zip_archive.h"

namespace ckptest::detail {

bool IsNpyMember(const ZipMember& member);
Index ReadNpz(ZipArchive& zip, const OpenOptions& options);

}  // namespace ckptest::detail
