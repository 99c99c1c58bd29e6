// .npy: a magic, a version, the header's length, a Python dict literal, then the data.
#include "formats/numpy/npy.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "formats/limits.h"
#include "formats/numpy/array.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr std::string_view kNpyExtension = ".npy";

struct NpyHeader {
  std::optional<NumpyType> type;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

// {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
class NpyHeaderParser {
 public:
  NpyHeaderParser(std::string_view text, const Region& where) : rest_(text), where_(where) {}

  NpyHeader Parse() {
    NpyHeader header;
    Expect("{");
    while (!Accept("}")) {
      Entry(header);
      if (!Accept(",") && !rest_.starts_with('}')) Fail("a comma");
    }
    SkipSpace();
    if (!rest_.empty()) Fail("its end");
    return header;
  }

 private:
  void Entry(NpyHeader& header) {
    const std::string_view key = String();
    Expect(":");
    if (key == "descr" && !header.type) {
      header.type = Type();
    } else if (key == "fortran_order" && !header.fortran_order) {
      header.fortran_order = Accept("True");
      if (!*header.fortran_order) Expect("False");
    } else if (key == "shape" && !header.shape) {
      header.shape = Dimensions();
    } else {
      where_.Fail(Cat("the .npy header is damaged: it has the unexpected key ", Quoted(key)));
    }
  }

  NumpyType Type() {
    if (!Accept("[")) return ParseNumpyDescriptor(String());
    for (std::int64_t depth = 1; depth > 0;) {
      if (rest_.empty()) Fail("]");
      if (rest_[0] == '\'' || rest_[0] == '"') {
        String();
        continue;
      }
      depth += rest_[0] == '[' ? 1 : rest_[0] == ']' ? -1 : 0;
      rest_.remove_prefix(1);
    }
    return {.unsupported = "a structured array"};
  }

  Shape Dimensions() {
    Shape shape;
    Expect("(");
    while (!Accept(")")) {
      if (shape.size() == kMostDimensions) Fail("the end of the shape");
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), shape.emplace_back());
      if (error != std::errc()) Fail("a dimension");
      rest_.remove_prefix(end - rest_.data());
      Accept("L");  // Python 2's long.
      if (!Accept(",") && !rest_.starts_with(')')) Fail("a comma");
    }
    return shape;
  }

  std::string_view String() {
    SkipSpace();
    if (!rest_.starts_with('\'') && !rest_.starts_with('"')) Fail("a string");
    std::size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) Fail("a closing quote");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(1, end - 1);
  }

  void SkipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }
  bool Accept(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void Expect(std::string_view token) {
    if (!Accept(token)) Fail(token);
  }
  [[noreturn]] void Fail(std::string_view expected) const {
    where_.Fail(Cat("the .npy header is damaged: expected ", expected, " at ",
                    Quoted(rest_.substr(0, 20))));
  }

  // Far beyond any limit on the rank, yet a bound on memory.
  static constexpr std::size_t kMostDimensions = 1 << 24;

  std::string_view rest_;
  const Region& where_;
};

StoredTensor ReadNpyTensor(const Region& npy, std::string name, const OpenOptions& options) {
  RegionReader reader(npy, 256);
  const std::string start(reader.View(0, 8));
  if (!start.starts_with(kNpyMagic)) npy.Fail("not .npy data: it lacks NumPy's magic");
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) npy.Fail(Cat(".npy version ", version, " is unsupported"));
  const std::int64_t header_begin = version == 1 ? 10 : 12;
  const auto header_bytes =
      static_cast<std::int64_t>(LittleEndianValue(reader.View(8, header_begin - 8)));
  RequireWithinLimit(npy.file->path(), "the .npy header's size in bytes", header_bytes, options,
                     kMaxHeaderBytes);
  const NpyHeader header = NpyHeaderParser(reader.View(header_begin, header_bytes), npy).Parse();
  if (!header.type || !header.fortran_order || !header.shape) {
    npy.Fail("the .npy header is damaged: it lacks descr, fortran_order or shape");
  }
  const std::int64_t data_begin = header_begin + header_bytes;
  const StoredArray array =
      NumpyArray(*header.type, *header.shape, *header.fortran_order,
                 npy.Slice(data_begin, npy.size() - data_begin), npy, name, options);
  TensorData data = TensorOf(array, npy, name);
  return {std::move(name), std::move(data)};
}

}  // namespace

Index ReadNpy(const FilePtr& file, const OpenOptions& options) {
  RequireWithinLimit(file->path(), "the tensor count", 1, options, kMaxTensors);
  Index index;
  index.artifact.path = file->path();
  index.artifact.format = kNpyFormat;
  index.artifact.files = {file};
  index.tensors.push_back(
      ReadNpyTensor(Region::Whole(file), file->path().stem().string(), options));
  return index;
}

bool IsNpyMember(const ZipMember& member) {
  return member.name.ends_with(kNpyExtension) && !member.name.starts_with("__MACOSX/");
}

bool IsNpz(const ZipArchive& zip) {
  return zip.members().empty() ||
         std::any_of(zip.members().begin(), zip.members().end(), IsNpyMember);
}

Index ReadNpz(ZipArchive& zip, const OpenOptions& options) {
  const FilePtr file = zip.region().file;
  RequireWithinLimit(file->path(), "the tensor count",
                     std::count_if(zip.members().begin(), zip.members().end(), IsNpyMember),
                     options, kMaxTensors);
  Index index;
  TensorsByMember held;
  for (const ZipMember& member : zip.members()) {
    if (!IsNpyMember(member)) continue;
    std::string name(member.name.substr(0, member.name.size() - kNpyExtension.size()));
    held[std::string(member.name)] = {name};
    const Region npy = zip.Open(member).Labelled("zip member " + Quoted(member.name));
    index.tensors.push_back(ReadNpyTensor(npy, std::move(name), options));
  }
  index.artifact.path = file->path();
  index.artifact.format = kNpzFormat;
  index.artifact.files = {file};
  index.artifact.checksums = [file, options, held = std::move(held)] {
    return ZipArchive(Region::Whole(file), options).Checksums(held);
  };
  return index;
}

}  // namespace ckptest::detail
