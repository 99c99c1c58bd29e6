#include "formats/gguf/flaws.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string_view>

#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using GgufSizes = std::vector<std::optional<std::int64_t>>;

constexpr std::size_t kLongestGgmlName = 63;
constexpr std::size_t kMostGgmlDimensions = 4;

// ComfyUI loads these with a reader of its own, and they often have longer names or five axes.
bool IsDiffusionArchitecture(std::string_view architecture) {
  constexpr std::string_view kArchitectures[] = {"aura",  "cosmos", "flux",    "hidream",
                                                 "hyvid", "ltxv",   "lumina2", "qwen_image",
                                                 "sd1",   "sd3",    "sdxl",    "wan"};
  return std::find(std::begin(kArchitectures), std::end(kArchitectures), architecture) !=
         std::end(kArchitectures);
}

template <class Predicate>
void NoteGgufTensors(const GgufHeader& header, std::string_view fault, const Predicate& has_it,
                     std::vector<std::string>& faults) {
  std::vector<std::string> names;
  for (const GgufTensorInfo& info : header.tensors) {
    if (has_it(info)) names.push_back(info.name);
  }
  if (names.empty()) return;
  faults.push_back(
      Cat(Count(std::ssize(names), "tensor"), " with ", fault, ": ", NamesText(names)));
}

void NoteGgufNamesAndRanks(const GgufHeader& header, std::vector<std::string>& faults) {
  NoteGgufTensors(
      header, "a NUL in the name, where libggml ends it",
      [](const GgufTensorInfo& info) { return info.name.find('\0') != std::string::npos; }, faults);
  if (IsDiffusionArchitecture(header.architecture)) return;
  NoteGgufTensors(
      header, Cat("a name of over ", kLongestGgmlName, " bytes, which libggml refuses"),
      [](const GgufTensorInfo& info) { return info.name.size() > kLongestGgmlName; }, faults);
  NoteGgufTensors(
      header, Cat("over ", kMostGgmlDimensions, " dimensions, which libggml refuses"),
      [](const GgufTensorInfo& info) { return info.shape.size() > kMostGgmlDimensions; }, faults);
}

std::string MisplacedGgufTensorText(const GgufHeader& header, std::size_t i,
                                    std::int64_t expected) {
  const GgufTensorInfo& info = header.tensors[i];
  const auto follows = [&](const GgufTensorInfo& later) { return later.offset < info.offset; };
  const bool is_gap = info.offset > expected &&
                      std::none_of(header.tensors.begin() + i, header.tensors.end(), follows);
  const std::string before = i == 0 ? "at the start of the data"
                                    : Cat("after ", Quoted(header.tensors[i - 1].name),
                                          ", whose shape or type may be wrong");
  return Cat(is_gap ? Cat("a gap of ", Count(info.offset - expected, "byte"), " ", before)
                    : "a tensor out of place",
             ": ", Quoted(info.name), " is at offset ", info.offset,
             ", and libggml refuses any but ", expected);
}

// Each tensor must start where the padding of the one listed before it ends.
void NoteGgufPlaces(const GgufHeader& header, const GgufSizes& sizes,
                    std::vector<std::string>& faults) {
  std::optional<std::int64_t> expected = 0;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const std::int64_t offset = header.tensors[i].offset;
    if (expected && offset != *expected) {
      faults.push_back(MisplacedGgufTensorText(header, i, *expected));
      return;
    }
    expected = sizes[i] ? std::optional(offset + header.Padded(*sizes[i])) : std::nullopt;
  }
}

void NoteGgufEnd(const File& file, const GgufHeader& header, const GgufSizes& sizes,
                 std::vector<std::string>& faults) {
  std::int64_t end = header.size;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (!sizes[i]) return;
    if (sizes[i] == 0) continue;
    end = std::max(end, header.data_start + header.tensors[i].offset + sizes[i].value_or(0));
  }
  const std::int64_t surplus = file.size() - header.Padded(end);
  if (surplus > 0) {
    faults.push_back(Cat(Count(surplus, "trailing byte"), " after its last tensor"));
  } else if (surplus < 0 && file.size() != end) {
    // Some writers leave all of the last padding out, and llama.cpp loads that. None leaves a part.
    faults.push_back(Cat("lost the last ", Count(-surplus, "byte"), " of its padding"));
  }
}

}  // namespace

std::vector<std::string> FindGgufFlaws(const File& file, const GgufHeader& header,
                                       const GgufSizes& sizes) {
  std::vector<std::string> faults = header.key_faults;
  if (!std::has_single_bit(static_cast<std::uint64_t>(header.alignment))) {
    faults.push_back(
        Cat("the alignment ", header.alignment, ", and libggml refuses any but a power of two"));
  }
  NoteGgufNamesAndRanks(header, faults);
  NoteGgufPlaces(header, sizes, faults);
  NoteGgufEnd(file, header, sizes, faults);
  for (std::string& fault : faults) fault = Cat(PathText(file.path().filename()), " has ", fault);
  return faults;
}

}  // namespace ckptest::detail
