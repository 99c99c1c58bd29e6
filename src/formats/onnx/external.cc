#include "formats/onnx/external.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "formats/expansion.h"
#include "formats/extents.h"
#include "formats/non_checkpoints.h"
#include "io/store.h"
#include "text/numbers.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

struct ExternalPlace {
  Path location = {};
  std::int64_t offset = 0;
  std::int64_t length = 0;
};

ExternalPlace ExternalPlaceOf(const OnnxTensor& tensor, const Path& model) {
  const auto refuse = [&](const WirePair& pair, std::string_view problem) {
    ThrowArtifactError(model, Cat("the external data of tensor ", Quoted(tensor.name), " has the ",
                                  pair.key, ' ', Quoted(pair.value), ", which ", problem));
  };
  ExternalPlace place;
  WirePair location = {"location", ""};
  for (const WirePair& pair : tensor.external.value()) {
    if (pair.key == "location") location = pair;
    if (pair.key != "offset" && pair.key != "length") continue;
    std::int64_t& number = pair.key == "offset" ? place.offset : place.length;
    number = ParseNumber<std::int64_t>(pair.value).value_or(-1);
    if (number < 0 || number > kAbsurdOffset) refuse(pair, "is no number of bytes");
  }
  if (place.length == 0) place.length = OnnxRawBytes(tensor).value_or(0);

  // Only the name is judged: in a Hugging Face cache every file is a link that leads elsewhere.
  std::string name = location.value;
  std::ranges::replace(name, '\\', '/');  // As a model that was saved on Windows has it.
  const Path path = name;
  if (path.is_absolute() || std::find(path.begin(), path.end(), "..") != path.end()) {
    refuse(location, "leaves the model's folder");
  }
  place.location = path.lexically_normal();
  if (!place.location.has_filename() || name.find('\0') != name.npos) {
    refuse(location, "is not a file's name");
  }
  return place;
}

struct ExternalFile {
  FilePtr file;
  std::vector<Extent> extents;
  std::set<std::pair<std::int64_t, std::int64_t>> ranges;  // Equal tensors may share one.
};

FilePtr OpenExternalFile(const Path& model, const Path& location, const OnnxTensor& tensor) {
  const Path path = model.parent_path() / location;
  if (IsAbsent(path)) {
    ThrowArtifactError(model, Cat("its external data file ", PathText(location),
                                  " is missing, which holds tensor ", Quoted(tensor.name)));
  }
  FilePtr file = File::Open(path);
  if (const std::string head = ReadHead(*file); IsPointerToContent(head)) {
    ThrowArtifactError(path, "not an ONNX model's external data: " + DescribeNonCheckpoint(head));
  }
  return file;
}

}  // namespace

std::vector<std::optional<Region>> LocateExternalData(const std::vector<OnnxTensor>& tensors,
                                                      const OpenOptions& options,
                                                      std::vector<FilePtr>& files) {
  const Path model = files.front()->path();
  std::map<Path, ExternalFile> opened;
  std::vector<std::optional<Region>> regions(tensors.size());
  std::int64_t claimed = 0;
  std::int64_t held = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].external) continue;
    const auto [location, offset, length] = ExternalPlaceOf(tensors[i], model);
    ExternalFile& external = opened[location];
    if (!external.file) {
      external.file = files.emplace_back(OpenExternalFile(model, location, tensors[i]));
      held += external.file->size();
    }
    if (external.ranges.emplace(offset, length).second) {
      external.extents.push_back({tensors[i].name, offset, offset + length});
    }
    // One that the file does not hold is empty, or is refused below with all the others.
    const Region whole = Region::Whole(external.file);
    regions[i] = whole.Holds(offset, length) ? whole.Slice(offset, length) : whole.Slice(0, 0);
    claimed = SaturatingSum(claimed, length);
  }
  for (auto& [location, external] : opened) SortAndCheckExtents(*external.file, external.extents);
  RequireBoundedExpansion(model, "tensors that share external data", claimed, held, options);
  return regions;
}

}  // namespace ckptest::detail
