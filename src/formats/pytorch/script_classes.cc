#include "formats/pytorch/script_classes.h"

#include <algorithm>
#include <string_view>

#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Reads the lines that matter in:
//
//   class Linear(Module):
//     __parameters__ = ["weight", "bias", ]
//     __buffers__ = []
class ScriptSourceReader {
 public:
  ScriptSourceReader(const Region& where, const OpenOptions& options)
      : where_(where), options_(options) {}

  void Read(std::string_view module, std::string_view code) {
    Keep(code.size());
    ScriptClass* current = nullptr;
    while (!code.empty()) {
      const std::string_view line = code.substr(0, code.find('\n'));
      code.remove_prefix(std::min(line.size() + 1, code.size()));
      if (line.starts_with("class ")) current = StartClass(module, line.substr(6));
      if (current == nullptr) continue;
      const bool buffers = line.starts_with("  __buffers__ = [");
      if (buffers || line.starts_with("  __parameters__ = [")) AddNames(line, *current);
      current->lists_buffers |= buffers;
    }
  }

  ScriptClasses classes;

 private:
  static constexpr std::size_t kBytesPerName = 128;

  ScriptClass* StartClass(std::string_view module, std::string_view declaration) {
    const std::size_t end = declaration.find("(Module)");
    if (end == std::string_view::npos) return nullptr;
    Keep(kBytesPerName + module.size());
    return &classes[Cat(module, '.', declaration.substr(0, end))];
  }

  void AddNames(std::string_view line, ScriptClass& script_class) {
    for (std::size_t open = line.find('"'); open != std::string_view::npos;) {
      const std::size_t close = line.find('"', open + 1);
      if (close == std::string_view::npos) where_.Fail("the TorchScript code is damaged");
      Keep(kBytesPerName);
      script_class.state.emplace(line.substr(open + 1, close - open - 1));
      open = line.find('"', close + 1);
    }
  }

  void Keep(std::size_t bytes) {
    total_bytes_ += bytes;
    RequireWithinLimit(where_.file->path(), "the size of the TorchScript code", total_bytes_,
                       options_, kMaxHeaderBytes);
  }

  const Region& where_;
  const OpenOptions& options_;
  std::size_t total_bytes_ = 0;
};

}  // namespace

ScriptClasses ReadScriptClasses(ZipArchive& zip, const std::string& root,
                                const OpenOptions& options) {
  constexpr std::string_view kExtension = ".py";
  const std::string folder = root + "code/";
  ScriptSourceReader reader(zip.region(), options);
  for (const ZipMember& member : zip.members()) {
    if (!member.name.starts_with(folder) || !member.name.ends_with(kExtension)) continue;
    std::string module(member.name.substr(folder.size()));
    module.resize(module.size() - kExtension.size());
    std::replace(module.begin(), module.end(), '/', '.');
    reader.Read(module, zip.Read(member));
  }
  return std::move(reader.classes);
}

}  // namespace ckptest::detail
