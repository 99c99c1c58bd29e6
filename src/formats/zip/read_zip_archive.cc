// Tells the formats that are zips apart.
#include <algorithm>
#include <string>
#include <vector>

#include "formats/numpy/npy.h"
#include "formats/pytorch/saved_object.h"
#include "formats/pytorch/torch_save.h"
#include "formats/readers.h"
#include "formats/zip/zip_archive.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {

Index ReadZipArchive(const FilePtr& file, const OpenOptions& options) {
  ZipArchive zip(Region::Whole(file), options);
  if (FindTorchRoot(zip)) return ReadTorchZip(zip, options);
  const auto members = zip.members();
  if (members.empty() || std::any_of(members.begin(), members.end(), IsNpyMember)) {
    return ReadNpz(zip, options);
  }
  std::vector<std::string> names;
  for (const ZipMember& member : members.first(std::min<std::size_t>(members.size(), 3))) {
    names.emplace_back(member.name);
  }
  zip.region().Fail(Cat("unsupported: a zip with neither PyTorch's data.pkl nor .npy members; its ",
                        Count(std::ssize(members), "member"), " start with ", NamesText(names)));
}

}  // namespace ckptest::detail
