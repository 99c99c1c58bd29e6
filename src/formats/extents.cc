#include "formats/extents.h"

#include <algorithm>
#include <string>

#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::string ExtentText(const Extent& extent) {
  return Cat(Quoted(extent.tensor), " (bytes ", extent.begin, " to ", extent.end, ")");
}

[[noreturn]] void RefuseCutTensors(const File& file, const std::vector<Extent>& extents) {
  std::vector<std::string> incomplete;
  for (const Extent& extent : extents) {
    if (extent.end > file.size()) incomplete.emplace_back(extent.tensor);
  }
  const std::int64_t needed = extents.back().end;
  const std::int64_t lacking = needed - file.size();
  ThrowArtifactError(file.path(),
                     Cat("truncated: ", lacking, lacking == 1 ? " byte" : " bytes", " short of ",
                         needed, ", which cuts ", Count(std::ssize(incomplete), "tensor"), ": ",
                         NamesText(incomplete, 6)));
}

}  // namespace

void SortAndCheckExtents(const File& file, std::vector<Extent>& extents) {
  std::erase_if(extents, [](const Extent& extent) { return extent.begin == extent.end; });
  if (!std::ranges::is_sorted(extents, {}, &Extent::begin))
    std::ranges::stable_sort(extents, {}, &Extent::begin);
  for (std::size_t i = 1; i < extents.size(); ++i) {
    const Extent& earlier = extents[i - 1];
    if (extents[i].begin >= earlier.end) continue;
    if (extents[i].tensor == earlier.tensor) {
      ThrowArtifactError(file.path(), Cat("duplicate tensor name ", Quoted(earlier.tensor)));
    }
    ThrowArtifactError(file.path(), Cat("tensors ", ExtentText(earlier), " and ",
                                        ExtentText(extents[i]), " overlap"));
  }
  if (!extents.empty() && extents.back().end > file.size()) RefuseCutTensors(file, extents);
}

}  // namespace ckptest::detail
