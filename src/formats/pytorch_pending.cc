// The readers of PyTorch's and NumPy's files, which refuse every file for now.
#include "formats/readers.h"

namespace ckptest::detail {

Index ReadZipArchive(const FilePtr& file, const OpenOptions&) {
  ThrowArtifactError(file->path(), "zip archives are unsupported");
}

bool IsLegacyTorch(std::string_view) { return false; }

Index ReadLegacyTorch(const FilePtr& file, const OpenOptions&) {
  ThrowArtifactError(file->path(), "legacy torch.save files are unsupported");
}

Index ReadNpy(const FilePtr& file, const OpenOptions&) {
  ThrowArtifactError(file->path(), ".npy files are unsupported");
}

bool IsDcpDirectory(const std::vector<std::string>&) { return false; }

Index ReadDcp(const std::filesystem::path& directory, const OpenOptions&) {
  ThrowArtifactError(directory, "distributed checkpoints are unsupported");
}

}  // namespace ckptest::detail
