#include "evidence/object_file.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "text/text.h"

namespace ckptest::detail {
namespace {

using namespace std::string_view_literals;

// A header or table that has been read whole. Callers keep within it.
struct ObjectRecord {
  std::string_view bytes;
  bool big_endian = false;

  template <class Number>
  std::uint64_t Field(std::size_t offset) const {
    return NumberFrom<Number>(bytes.substr(offset, sizeof(Number)), big_endian);
  }
  std::uint64_t U16(std::size_t offset) const { return Field<std::uint16_t>(offset); }
  std::uint64_t U32(std::size_t offset) const { return Field<std::uint32_t>(offset); }
  std::uint64_t U64(std::size_t offset) const { return Field<std::uint64_t>(offset); }
  ObjectRecord From(std::size_t offset) const { return {bytes.substr(offset), big_endian}; }

  // Text that ends at a NUL, or fills its `width`.
  std::string_view Text(std::size_t offset, std::size_t width) const {
    const std::string_view text = bytes.substr(offset, width);
    return text.substr(0, text.find('\0'));
  }
};

void AddSection(const Region& image, std::string_view name, std::uint64_t size,
                ObjectFile& object) {
  std::int64_t& total = object.section_sizes[std::string(name)];
  if (__builtin_add_overflow(total, size, &total)) {
    image.Fail(Cat("section ", Quoted(name), " has an absurd size, ", size));
  }
}

// ELF, as the System V ABI's chapter "Object Files" lays it out.

constexpr std::uint64_t kElfHeaderBytes = 64;
constexpr std::uint64_t kElfSectionBytes = 64;
constexpr std::uint64_t kElfSegmentBytes = 56;
// In a 16-bit field of the header: the value is in section 0.
constexpr std::uint64_t kElfInFirstSection = 0xffff;

std::string ElfMachineName(const ObjectRecord& header) {
  constexpr std::pair<std::uint64_t, std::string_view> kMachines[] = {
      {21, "ppc64"},   {22, "s390x"},    {62, "x86_64"}, {183, "arm64"},      {190, "cuda"},
      {224, "amdgpu"}, {243, "riscv64"}, {247, "bpf"},   {258, "loongarch64"}};
  for (const auto& [code, name] : kMachines) {
    if (code == header.U16(18)) return std::string(name);
  }
  return Cat("machine ", header.U16(18));
}

// Empty if the file has been stripped of it.
std::string ReadElfSectionTable(const Region& image, const ObjectRecord& header) {
  const std::uint64_t offset = header.U64(40);
  std::uint64_t count = header.U16(60);
  if (offset == 0 && count == 0) return "";
  if (offset < kElfHeaderBytes || header.U16(58) != kElfSectionBytes) {
    image.Fail(Cat("the section table is damaged: it claims entries of ", header.U16(58),
                   " bytes at offset ", offset));
  }
  if (count == 0) {  // Too many for the header's field.
    const std::string first = image.ReadItems("the section table", offset, kElfSectionBytes);
    count = ObjectRecord{first, header.big_endian}.U64(32);
  }
  if (count == 0) image.Fail("the section table is damaged: it has no entries");
  return image.ReadItems("the section table", offset, count, kElfSectionBytes);
}

void CheckElfSegments(const Region& image, const ObjectRecord& header,
                      const ObjectRecord& sections) {
  std::uint64_t count = header.U16(56);
  if (count == kElfInFirstSection && !sections.bytes.empty()) count = sections.U32(44);
  if (count > 0 && header.U16(54) != kElfSegmentBytes) {
    image.Fail(
        Cat("the segment table is damaged: it claims entries of ", header.U16(54), " bytes"));
  }
  const std::string table =
      image.ReadItems("the segment table", header.U64(32), count, kElfSegmentBytes);
  for (std::uint64_t i = 0; i < count; ++i) {
    const auto segment = ObjectRecord{table, header.big_endian}.From(i * kElfSegmentBytes);
    image.RequireItems(Cat("segment ", i), segment.U64(8), segment.U64(32));
  }
}

std::string ReadElfSectionNames(const Region& image, const ObjectRecord& header,
                                const ObjectRecord& sections) {
  const std::uint64_t count = sections.bytes.size() / kElfSectionBytes;
  std::uint64_t index = header.U16(62);
  if (index == kElfInFirstSection) index = sections.U32(40);
  if (index == 0 || index >= count) {
    image.Fail(Cat("the section names are said to be in section ", index, ", outside the table of ",
                   count));
  }
  const ObjectRecord section = sections.From(index * kElfSectionBytes);
  return image.ReadItems("the table of section names", section.U64(24), section.U64(32));
}

void AddElfSections(const Region& image, const ObjectRecord& sections, std::string_view names,
                    ObjectFile& object) {
  constexpr std::uint64_t kInactive = 0;
  constexpr std::uint64_t kNoBits = 8;
  std::uint64_t name_bytes = 0;
  for (std::uint64_t i = 1; i < sections.bytes.size() / kElfSectionBytes; ++i) {
    const ObjectRecord section = sections.From(i * kElfSectionBytes);
    if (section.U32(4) == kInactive) continue;
    const std::size_t start = section.U32(0);
    const std::size_t end = names.find('\0', start);
    if (end == std::string_view::npos) {
      image.Fail(Cat("the name of section ", i, " lies outside the table of section names"));
    }
    // Names may share their endings, so a small file could ask for a great many long ones.
    name_bytes += end - start;
    if (std::cmp_greater(name_bytes / 16, image.size()))
      image.Fail("the section names overlap absurdly");
    const std::string_view name = names.substr(start, end - start);
    if (section.U32(4) != kNoBits) {
      image.RequireItems(Cat("section ", Quoted(name)), section.U64(24), section.U64(32));
    }
    AddSection(image, name, section.U64(32), object);
  }
}

ObjectFile ParseElf(const Region& image) {
  const std::string head = image.ReadItems("the ELF header", 0, kElfHeaderBytes);
  if (head[4] == 1) image.Fail("32-bit ELF is unsupported; only 64-bit objects are read");
  if (head[4] != 2 || (head[5] != 1 && head[5] != 2)) {
    image.Fail("the ELF header is damaged: it gives no known word size and byte order");
  }
  const ObjectRecord header{head, head[5] == 2};
  const std::string table = ReadElfSectionTable(image, header);
  const ObjectRecord sections{table, header.big_endian};
  CheckElfSegments(image, header, sections);

  ObjectFile object{"ELF", ElfMachineName(header), {}};
  if (!table.empty()) {
    AddElfSections(image, sections, ReadElfSectionNames(image, header, sections), object);
  }
  return object;
}

// Mach-O, as <mach-o/loader.h> lays it out.

constexpr std::uint64_t kMachHeaderBytes = 32;
constexpr std::uint64_t kMachSegmentBytes = 72;
constexpr std::uint64_t kMachSectionBytes = 80;
constexpr std::uint64_t kMachSegmentCommand = 0x19;

// A load command's offset of a table in the file, which the count of its entries follows.
struct MachTable {
  std::uint64_t command;
  std::size_t field;
  std::uint64_t entry_bytes;
  std::string_view what;
};
constexpr MachTable kMachTables[] = {
    {0x02, 8, 16, "the symbol table"},          {0x02, 16, 1, "the string table"},
    {0x0b, 56, 4, "the indirect symbol table"}, {0x1d, 8, 1, "the code signature"},
    {0x26, 8, 1, "the table of functions"},     {0x29, 8, 1, "the table of data in code"},
    {0x2e, 8, 1, "the table of linker hints"}};

std::string MachMachineName(std::uint64_t cpu_type) {
  if (cpu_type == 0x01000007) return "x86_64";
  if (cpu_type == 0x0100000c) return "arm64";
  return Cat("machine ", cpu_type);
}

void AddMachSegment(const Region& image, const ObjectRecord& segment, ObjectFile& object) {
  const std::size_t bytes = segment.bytes.size();
  if (bytes < kMachSegmentBytes ||
      segment.U32(64) > (bytes - kMachSegmentBytes) / kMachSectionBytes) {
    image.Fail("the sections of a segment reach outside its load command");
  }
  for (std::uint64_t i = 0; i < segment.U32(64); ++i) {
    const ObjectRecord section = segment.From(kMachSegmentBytes + i * kMachSectionBytes);
    const std::string what = Cat("section ", Quoted(section.Text(0, 16)));
    const std::uint64_t type = section.U32(64) & 0xff;
    const bool zero_filled = type == 0x01 || type == 0x0c || type == 0x12;
    if (!zero_filled) image.RequireItems(what, section.U32(48), section.U64(40));
    image.RequireItems(Cat("the relocation table of ", what), section.U32(56), section.U32(60), 8);
    AddSection(image, section.Text(0, 16), section.U64(40), object);
  }
  image.RequireItems(Cat("segment ", Quoted(segment.Text(8, 16))), segment.U64(40),
                     segment.U64(48));
}

void CheckMachTables(const Region& image, const ObjectRecord& command) {
  for (const MachTable& table : kMachTables) {
    if (table.command != command.U32(0)) continue;
    if (command.bytes.size() < table.field + 8) {
      image.Fail(Cat("the load command of ", table.what, " is damaged: it is too short"));
    }
    image.RequireItems(table.what, command.U32(table.field), command.U32(table.field + 4),
                       table.entry_bytes);
  }
}

ObjectFile ParseMachO(const Region& image) {
  const std::string head = image.ReadItems("the Mach-O header", 0, kMachHeaderBytes);
  const ObjectRecord header{head};
  const std::string commands =
      image.ReadItems("the list of load commands", head.size(), header.U32(20));

  ObjectFile object{"Mach-O", MachMachineName(header.U32(4)), {}};
  ObjectRecord rest{commands};
  for (std::uint64_t i = 0; i < header.U32(16); ++i) {
    if (rest.bytes.size() < 8 || rest.U32(4) < 8 || rest.U32(4) > rest.bytes.size()) {
      image.Fail(Cat("load command ", i, " is damaged, or reaches outside the list of commands"));
    }
    const ObjectRecord command{rest.bytes.substr(0, rest.U32(4))};
    if (command.U32(0) == kMachSegmentCommand) AddMachSegment(image, command, object);
    CheckMachTables(image, command);
    rest = rest.From(command.bytes.size());
  }
  return object;
}

// The first bytes of files that are easily taken for a 64-bit object.
constexpr std::pair<std::string_view, std::string_view> kUnsupportedObjects[] = {
    {"\xce\xfa\xed\xfe"sv, "32-bit Mach-O is unsupported; only 64-bit objects are read"},
    {"\xfe\xed\xfa"sv, "big-endian Mach-O is unsupported"},
    {"\xca\xfe\xba"sv,
     "a universal Mach-O file is unsupported; `lipo -thin` takes one machine out"},
    {"!<ar"sv, "a static library is unsupported; `ar x` takes its objects out"},
    {"BC\xc0\xde"sv, "LLVM bitcode is unsupported; compile without -flto"}};

}  // namespace

ObjectFile ParseObjectFile(const Region& image) {
  const std::string magic = image.ReadItems("the magic number", 0, 4);
  if (magic == "\177ELF") return ParseElf(image);
  if (magic == "\xcf\xfa\xed\xfe") return ParseMachO(image);
  for (const auto& [start, cause] : kUnsupportedObjects) {
    if (magic.starts_with(start)) image.Fail(cause);
  }
  image.Fail(Cat("it is neither ELF nor Mach-O: it starts with ", Quoted(magic)));
}

}  // namespace ckptest::detail
