// The archives of torch.export.save, in the layouts of PyTorch 2.1 to 2.7, of 2.8, and since.
#pragma once

#include "formats/index.h"
#include "formats/zip/zip_archive.h"

namespace ckptest::detail {

inline constexpr Format kPt2Format = {"torch.export"};

bool IsPt2(const ZipArchive& zip);
Index ReadPt2(ZipArchive& zip, const OpenOptions& options);

}  // namespace ckptest::detail
