#include "formats/pt2/pt2.h"

#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "dtypes/dtype_table.h"
#include "formats/pt2/payloads.h"
#include "formats/pytorch/contents.h"
#include "formats/pytorch/tensor_list.h"
#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail {
namespace {

// Up to PyTorch 2.7 the zip had no folders, and this was its program.
constexpr std::string_view kFlatProgram = "serialized_exported_program.json";

std::optional<std::string> FindPt2Root(const ZipArchive& zip) {
  for (const ZipMember& member : zip.members()) {
    const std::size_t after_root = member.name.find('/') + 1;
    if (member.name.substr(after_root) == "archive_format") {
      return std::string(member.name.substr(0, after_root));
    }
  }
  return std::nullopt;
}

std::vector<std::string> ProgramNames(const ZipArchive& zip, const std::string& root) {
  constexpr std::string_view kExtension = ".json";
  const std::string folder = root + "models/";
  std::vector<std::string> names;
  for (const ZipMember& member : zip.members()) {
    if (!member.name.starts_with(folder) || !member.name.ends_with(kExtension)) continue;
    names.emplace_back(
        member.name.substr(folder.size(), member.name.size() - folder.size() - kExtension.size()));
  }
  return names;
}

// The files that were given as `extra_files`, as text.
nlohmann::json Pt2Metadata(ZipArchive& zip) {
  const auto root = FindPt2Root(zip);
  const std::string folder = root ? *root + "extra/" : "extra_files/";
  nlohmann::json files = nlohmann::json::object();
  for (const ZipMember& member : zip.members()) {
    if (!member.name.starts_with(folder) || member.name.ends_with('/')) continue;
    files[ValidUtf8(member.name.substr(folder.size()))] = ValidUtf8(zip.Read(member));
  }
  return files;
}

class Pt2Reader {
 public:
  Pt2Reader(ZipArchive& zip, const OpenOptions& options, Index& index)
      : zip_(zip),
        options_(options),
        index_(index),
        budget_(index.artifact.path, zip.region().size(), options),
        list_(options, budget_, index) {}

  TensorsByMember Read() && {
    if (const auto root = FindPt2Root(zip_)) {
      AddPrograms(*root);
    } else {
      AddFlatLayout();
    }
    return std::move(list_.by_member);
  }

 private:
  void AddPrograms(const std::string& root) {
    const std::string format = zip_.Read(Require(root + "archive_format"));
    const std::string version = zip_.Read(Require(root + "archive_version"));
    if (format != "pt2" || version != "0") {
      zip_.region().Fail(Cat("unsupported: an archive of the format ", Quoted(format),
                             " and the version ", Quoted(version)));
    }
    const std::vector<std::string> programs = ProgramNames(zip_, root);
    if (programs.empty()) {
      zip_.region().Fail(
          "unsupported: a .pt2 archive with no exported program, such as AOTInductor makes; "
          "open what torch.export.save writes");
    }
    big_endian_ = IsBigEndianZip(zip_, root);
    for (const std::string& program : programs) {
      const std::string prefix = programs.size() > 1 ? program + '.' : "";
      AddGroup(root, "weights", program, prefix);
      const std::size_t weights = index_.tensors.size();
      AddGroup(root, "constants", program, prefix);
      MarkAsExtras(weights);
    }
    AddUnclaimedData(root);
  }

  void AddFlatLayout() {
    const auto find = [&](const std::string& stem) {
      const ZipMember* member = zip_.Find(stem + ".pt");
      return member != nullptr ? member
                               : zip_.Find(stem + ".json");  // A zip too, despite its name.
    };
    const ZipMember* weights = find("serialized_state_dict");
    AddSave(weights != nullptr ? *weights : Require("serialized_state_dict.pt"), {"weights", ""});
    const std::size_t count = index_.tensors.size();
    if (const ZipMember* constants = find("serialized_constants");
        constants != nullptr && constants->size > 0) {
      AddSave(*constants, {"constants", ""});
    }
    MarkAsExtras(count);
  }

  // `group` is "weights" or "constants". PyTorch 2.8 wrote each with one call of torch.save.
  void AddGroup(const std::string& root, std::string_view group, const std::string& program,
                const std::string& prefix) {
    const std::string folder = Cat(root, "data/", group, '/');
    if (const ZipMember* whole = zip_.Find(Cat(folder, program, ".pt"))) {
      if (whole->size > 0 || group == "weights") AddSave(*whole, {Cat(prefix, group), prefix});
      return;
    }
    const ZipMember& config = Require(Cat(folder, program, '_', group, "_config.json"));
    for (Pt2Payload& payload : ParsePt2Payloads(zip_.Read(config), About(config), options_)) {
      const std::string name = prefix + payload.name;
      budget_.Spend(std::ssize(name));
      const ZipMember& member = Require(folder + payload.file);
      if (payload.array) {
        AddRawTensor(std::move(*payload.array), member, name);
      } else {
        AddSave(member, {name, name + '.'});
      }
    }
  }

  void AddRawTensor(StoredArray array, const ZipMember& member, const std::string& name) {
    array.storage = zip_.Open(member);
    array.big_endian = big_endian_;
    RequireSoundShape(array.shape, zip_.region(), name, options_);
    if (member.size == 0 && ElementCount(array.shape) > 0) {
      array.unsupported = "a fake or meta tensor, so it was saved without values";
      array.not_dense = NotDense::kMeta;
    }
    if (array.unsupported.empty()) {
      RequireWithinStorage(array, zip_.region(), name);
      if (member.size % array.type.bytes != 0) {
        About(member).Fail(Cat("it ends inside an element of tensor ", Quoted(name)));
      }
    }
    list_.Add({std::move(array), std::string(member.name)}, zip_.region(), name).in_module = true;
  }

  void AddSave(const ZipMember& member, const RootNames& names) {
    claimed_.insert(&member);
    if (!loaded_.insert(&member).second) budget_.Spend(member.size);  // No writer does this.
    const SavedObject saved =
        LoadEmbedded(zip_.Open(member).Labelled(Quoted(member.name)), options_);
    const std::size_t before = index_.tensors.size();
    CollectTensors(saved, names, options_, budget_, index_);
    std::vector<std::string>& held = list_.by_member[std::string(member.name)];
    for (StoredTensor& tensor : std::span(index_.tensors).subspan(before)) {
      tensor.origin().in_module = true;
      held.push_back(tensor.name);
    }
  }

  // Compiled code, for one, has weights in it. The sample inputs are no part of a model.
  void AddUnclaimedData(const std::string& root) {
    const std::string data = root + "data/";
    for (const ZipMember& member : zip_.members()) {
      if (!member.name.starts_with(data) || member.size == 0 || claimed_.contains(&member))
        continue;
      const std::string_view path = member.name.substr(data.size());
      if (path.starts_with("sample_inputs/")) continue;
      list_
          .Add(UntypedTensor(zip_.Open(member), std::string(member.name)), zip_.region(),
               Cat("unattached.", path))
          .is_extra = true;
    }
  }

  void MarkAsExtras(std::size_t first) {
    for (StoredTensor& tensor : std::span(index_.tensors).subspan(first)) {
      tensor.origin().is_extra = true;
    }
  }

  const ZipMember& Require(const std::string& name) {
    const ZipMember* member = zip_.Find(name);
    if (member == nullptr) zip_.region().Fail(Cat("the archive lacks ", Quoted(name)));
    claimed_.insert(member);
    return *member;
  }

  Region About(const ZipMember& member) const {
    return zip_.region().Labelled(Quoted(member.name));
  }

  ZipArchive& zip_;
  const OpenOptions& options_;
  Index& index_;
  WalkBudget budget_;
  TensorList list_;
  std::unordered_set<const ZipMember*> claimed_;
  std::unordered_set<const ZipMember*> loaded_;
  bool big_endian_ = false;
};

}  // namespace

bool IsPt2(const ZipArchive& zip) { return zip.Find(kFlatProgram) != nullptr || FindPt2Root(zip); }

Index ReadPt2(ZipArchive& zip, const OpenOptions& options) {
  const FilePtr file = zip.region().file;
  Index index;
  index.artifact.path = file->path();
  index.artifact.format = kPt2Format;
  index.artifact.files = {file};
  TensorsByMember held = Pt2Reader(zip, options, index).Read();
  RequireSoundTensorList(index, file->size(), options);
  index.artifact.metadata = [file, options] {
    ZipArchive again(Region::Whole(file), options);
    return Pt2Metadata(again);
  };
  index.artifact.checksums = [file, options, held = std::move(held)] {
    return ZipArchive(Region::Whole(file), options).Checksums(held);
  };
  return index;
}

}  // namespace ckptest::detail
