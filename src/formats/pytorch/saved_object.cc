#include "formats/pytorch/saved_object.h"

#include <algorithm>
#include <utility>

#include "formats/expansion.h"
#include "formats/pytorch/torch_save.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kLegacyTorchMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view kLegacyTorchMagicAsText = "L119547037146038801333356L\n.";
constexpr std::int64_t kLegacyTorchVersion = 1001;
constexpr std::int64_t kMaxStorageKeyBytes = 256;

// clang-format off
constexpr std::pair<std::string_view, std::string_view> kStorageClassTypes[] = {
    {"FloatStorage", "float32"}, {"BFloat16Storage", "bfloat16"}, {"HalfStorage", "float16"},
    {"DoubleStorage", "float64"}, {"LongStorage", "int64"}, {"IntStorage", "int32"},
    {"ShortStorage", "int16"}, {"CharStorage", "int8"}, {"ByteStorage", "uint8"},
    {"BoolStorage", "bool"}, {"UntypedStorage", "uint8"}, {"_UntypedStorage", "uint8"},
    {"ComplexFloatStorage", "complex64"}, {"ComplexDoubleStorage", "complex128"},
    {"QInt8Storage", "qint8"}, {"QUInt8Storage", "quint8"}, {"QInt32Storage", "qint32"},
    {"QUInt4x2Storage", "quint4x2"}, {"QUInt2x4Storage", "quint2x4"},
    // libtorch's own pickler names a storage after every type.
    {"ComplexHalfStorage", "complex32"}, {"UInt16Storage", "uint16"}, {"UInt32Storage", "uint32"},
    {"UInt64Storage", "uint64"}, {"Float8_e4m3fnStorage", "float8_e4m3fn"},
    {"Float8_e5m2Storage", "float8_e5m2"}, {"Float8_e4m3fnuzStorage", "float8_e4m3fnuz"},
    {"Float8_e5m2fnuzStorage", "float8_e5m2fnuz"}, {"Float8_e8m0fnuStorage", "float8_e8m0fnu"},
};
// clang-format on

// Old files have "torch.cuda.FloatStorage" as well as "torch.FloatStorage".
std::string_view TypeOfStorageClass(std::string_view qualified) {
  const std::string_view name = qualified.substr(qualified.rfind('.') + 1);
  for (const auto& [known, type] : kStorageClassTypes) {
    if (known == name) return type;
  }
  return qualified;
}

// Calls `visit` for each reference to a storage.
template <class Visit>
void ForEachStorageReference(const SavedObject& saved, const Visit& visit) {
  for (const pickle::Value& id : saved.pickle.persistent_ids) {
    if (id[0].text() == "module") continue;  // A class, with its source code.
    const auto reference = AsStorageReference(id);
    if (!reference)
      saved.region.Fail("the pickle refers to something outside it that is no storage");
    visit(*reference);
  }
}

std::int64_t StorageBytesOf(const StorageReference& reference) {
  return SaturatingProduct(reference.count, ElementTypeNamed(reference.type_name).bytes);
}

void FindZippedStorages(ZipArchive& zip, const std::string& folder, SavedObject& saved) {
  ForEachStorageReference(saved, [&](const StorageReference& reference) {
    if (saved.storages.contains(reference.key)) return;
    const std::string name = Cat(folder, reference.key);
    const ZipMember* member = zip.Find(name);
    if (member == nullptr) {
      zip.region().Fail(Cat("the storage ", Quoted(name), " is absent from the zip"));
    }
    const std::int64_t bytes = StorageBytesOf(reference);
    if (member->size < bytes) {
      zip.region().Fail(Cat("truncated: the storage ", Quoted(name), " has ", Count(member->size),
                            " of its ", Count(bytes, "byte")));
    }
    saved.storages.emplace(reference.key, zip.Open(*member).Slice(0, bytes));
  });
}

void FindStrayStorages(ZipArchive& zip, const std::string& folder, SavedObject& saved) {
  const auto is_storage = [&](const ZipMember& member) {
    return member.name.starts_with(folder) && member.name.size() > folder.size() &&
           member.name[folder.size()] != '.';
  };
  const auto members = zip.members();
  if (std::ranges::count_if(members, is_storage) == std::ssize(saved.storages)) return;
  for (const ZipMember& member : members) {
    if (is_storage(member) && member.size > 0 &&
        !saved.storages.contains(member.name.substr(folder.size()))) {
      saved.stray_storages.emplace_back(member.name, zip.Open(member));
    }
  }
}

SavedObject LoadZippedPickle(ZipArchive& zip, const std::string& root, std::string_view name,
                             const OpenOptions& options) {
  const std::string stem = Cat(root, name);
  SavedObject saved = {.region = zip.region(), .stem = stem};
  const ZipMember* member = zip.Find(stem + ".pkl");
  if (member == nullptr) zip.region().Fail(Cat("the zip lacks ", Quoted(stem + ".pkl")));
  saved.pickle = pickle::ParseWhole(zip.Open(*member), options);
  saved.big_endian = IsBigEndianZip(zip, root);
  FindZippedStorages(zip, stem + '/', saved);
  FindStrayStorages(zip, stem + '/', saved);
  return saved;
}

// After the pickles come the storages, each as its count and its bytes.
std::int64_t FindLegacyStorages(pickle::Value keys, std::int64_t position, SavedObject& saved) {
  const Region& region = saved.region;
  std::unordered_map<std::string_view, StorageReference> awaited;
  ForEachStorageReference(saved, [&](const StorageReference& it) { awaited.emplace(it.key, it); });
  RegionReader reader(region, 8);
  for (const pickle::Value& key : keys.items()) {
    const auto found = awaited.extract(key.text());
    if (!found) region.Fail(Cat("it lists a storage, ", Quoted(key.text()), ", that nothing uses"));
    const StorageReference& reference = found.mapped();
    if (ElementTypeNamed(reference.type_name).bytes == 0) {
      region.Fail("unsupported: it has a storage of the unknown class " +
                  Quoted(reference.type_name));
    }
    const std::int64_t bytes = StorageBytesOf(reference);
    if (!region.Holds(position + 8, bytes)) {
      region.Fail(Cat(
          "truncated: it ends ", Count(SaturatingSum(position + 8, bytes) - region.size(), "byte"),
          " before the end of storage ", saved.storages.size() + 1, " of ", keys.items().size()));
    }
    if (!std::cmp_equal(LittleEndianValue(reader.View(position, 8)), reference.count)) {
      region.Fail(Cat("the storage at offset ", Count(position), " does not have the ",
                      Count(reference.count, "element"), " that the pickle gives it"));
    }
    saved.storages.emplace(reference.key, region.Slice(position + 8, bytes));
    position += 8 + bytes;
  }
  if (!awaited.empty())
    region.Fail(Cat(Count(std::ssize(awaited), "storage"), " absent from the file"));
  return position;
}

}  // namespace

std::optional<StorageReference> AsStorageReference(pickle::Value id) {
  const std::int64_t count = id[4].integer().value_or(-1);
  if (id[0].text() != "storage" || !id[1].is(pickle::Kind::kGlobal) ||
      !id[2].is(pickle::Kind::kText) || id[2].size() > kMaxStorageKeyBytes || count < 0) {
    return std::nullopt;
  }
  return StorageReference{id[2].text(), TypeOfStorageClass(id[1].text()), count, id[5]};
}

std::optional<std::string> FindTorchRoot(const ZipArchive& zip) {
  constexpr std::string_view kPickle = "data.pkl";
  std::vector<std::pair<std::ptrdiff_t, std::string_view>> roots;  // With their depths.
  for (const ZipMember& member : zip.members()) {
    if (member.name != kPickle && !member.name.ends_with("/data.pkl")) continue;
    roots.emplace_back(std::count(member.name.begin(), member.name.end(), '/'),
                       member.name.substr(0, member.name.size() - kPickle.size()));
  }
  if (roots.empty()) return std::nullopt;
  std::sort(roots.begin(), roots.end());
  if (roots.size() > 1 && roots[0].first == roots[1].first) {
    zip.region().Fail(Cat("the zip holds more than one checkpoint: ", Quoted(roots[0].second),
                          " and ", Quoted(roots[1].second)));
  }
  return std::string(roots[0].second);
}

bool IsBigEndianZip(ZipArchive& zip, const std::string& root) {
  const ZipMember* member = zip.Find(root + "byteorder");
  const std::string order = member != nullptr ? zip.Read(*member) : "little";
  if (order != "little" && order != "big") zip.region().Fail("unknown byte order " + Quoted(order));
  return order == "big";
}

SavedObject LoadZipped(ZipArchive& zip, const OpenOptions& options) {
  const std::string root = FindTorchRoot(zip).value_or("");
  SavedObject saved = LoadZippedPickle(zip, root, "data", options);
  if (zip.Find(root + "constants.pkl") != nullptr) {
    saved.script_classes = ReadScriptClasses(zip, root, options);
    saved.constants =
        std::make_unique<SavedObject>(LoadZippedPickle(zip, root, "constants", options));
  }
  return saved;
}

// From protocol 4 on, the header of a frame comes before the magic.
bool IsLegacyTorch(std::string_view head) {
  return head.starts_with(kLegacyTorchMagicAsText) ||
         (head.starts_with('\x80') && head.substr(0, 23).find(kLegacyTorchMagic) != head.npos);
}

SavedObject LoadLegacy(const Region& region, const OpenOptions& options) {
  std::int64_t position = 0;
  const auto next_pickle = [&] {
    pickle::Pickle next = pickle::Parse(region.Slice(position, region.size() - position), options);
    position += next.size;
    return next;
  };
  next_pickle();  // The magic.
  if (next_pickle().root.integer() != kLegacyTorchVersion) {
    region.Fail("unsupported: an unknown version of the legacy torch.save format");
  }
  next_pickle();  // About the machine, whose byte order is moot: storages are always little-endian.
  SavedObject saved = {.region = region, .pickle = next_pickle()};
  const pickle::Pickle keys = next_pickle();
  saved.trailing_bytes = region.size() - FindLegacyStorages(keys.root, position, saved);
  return saved;
}

SavedObject LoadEmbedded(const Region& region, const OpenOptions& options) {
  const std::string head = ReadString(*region.bytes, 0, std::min<std::int64_t>(region.size(), 32));
  if (IsLegacyTorch(head)) return LoadLegacy(region, options);
  if (head.starts_with(kZipMagic)) {
    ZipArchive zip(region, options);
    return LoadZipped(zip, options);
  }
  SavedObject saved = {.region = region, .pickle = pickle::ParseWhole(region, options)};
  if (!saved.pickle.persistent_ids.empty()) region.Fail("the pickle has no storages beside it");
  return saved;
}

}  // namespace ckptest::detail
