#include <utility>

#include "formats/detect.h"
#include "formats/gguf/gguf.h"
#include "formats/shards/shards.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::string GgufPlaceText(const GgufHeader& header) {
  if (header.split_count == 0 || !header.split_number) return "no part of a split";
  return Cat("part ", *header.split_number + 1, " of ", header.split_count);
}

void RequireGgufPlace(const File& file, const GgufHeader& header, std::int64_t number,
                      std::int64_t count) {
  if (header.split_number == number - 1 && header.split_count == count) return;
  ThrowArtifactError(file.path(), Cat("it is named as part ", number, " of ", count,
                                      ", but its keys say that it is ", GgufPlaceText(header)));
}

void RequireGgufTotal(const Index& index, std::optional<std::int64_t> recorded) {
  if (!recorded || *recorded == std::ssize(index.tensors)) return;
  ThrowArtifactError(
      index.artifact.path,
      Cat("split.tensors.count is ", *recorded, ", but the parts hold ",
          Count(std::ssize(index.tensors), "tensor"), "; they may come from different splits"));
}

}  // namespace

Index ReadGgufSplit(const Path& path, const Path& folder, const NumberedName& part,
                    const OpenOptions& options) {
  const std::vector<std::string> names = part.Siblings(1, part.count);
  std::vector<std::optional<std::int64_t>> totals(names.size());
  const auto read_part = [&](const FilePtr& file, std::size_t i) {
    RequireFormat(*file);
    GgufHeader header = ReadGgufHeader(file, options);
    RequireGgufPlace(*file, header, static_cast<std::int64_t>(i) + 1, part.count);
    totals[i] = header.split_tensors;
    return IndexGguf(file, std::move(header), options);
  };
  Index index = JoinShards(path, ReadShards(path, folder, names, options, read_part));
  for (const std::optional<std::int64_t>& total : totals) RequireGgufTotal(index, total);
  NoteStrayShards(folder, names, index.artifact);
  return index;
}

Index ReadGgufOrItsSplit(const FilePtr& file, const OpenOptions& options) {
  const Path& path = file->path();
  GgufHeader header = ReadGgufHeader(file, options);
  const std::optional<NumberedName> name = ParseNumberedName(path.filename().string());
  if (header.split_count <= 1) {
    const auto total = header.split_count == 1 ? header.split_tensors : std::nullopt;
    Index index = IndexGguf(file, std::move(header), options);
    RequireGgufTotal(index, total);
    if (name && name->count > 1) {
      index.artifact.flaws.push_back(
          Cat(PathText(path.filename()), " is named as one of ", name->count,
              " parts, but its keys say that it is whole, so no other was opened"));
    }
    return index;
  }
  if (!name || name->number < 1 || name->number > name->count) {
    ThrowArtifactError(path, Cat("it is one of ", header.split_count,
                                 " parts of a split, but the others cannot be found: its name is "
                                 "not like model-00001-of-00002.gguf"));
  }
  RequireGgufPlace(*file, header, name->number, name->count);
  return ReadGgufSplit(path, path.parent_path(), *name, options);
}

}  // namespace ckptest::detail
