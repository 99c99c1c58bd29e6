#include "cli/outputs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>

#include "cli/contents.h"
#include "formats/weight_files.h"
#include "io/atomic_write.h"
#include "models/config/config_files.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

// They are read only when a check asks for them, so no artifact lists them.
constexpr std::array kFilesBesideWeights = {"config.json",         "generation_config.json",
                                            "adapter_config.json", "quantize_config.json",
                                            "quant_config.json",   "hf_quant_config.json",
                                            "tokenizer.json",      "tokenizer_config.json",
                                            "tokenizer.model",     "special_tokens_map.json",
                                            "added_tokens.json",   "vocab.json",
                                            "vocab.txt",           "merges.txt",
                                            "chat_template.jinja", "chat_template.json"};

// Works for files that do not exist yet, too.
bool NameOneFile(const Path& left, const Path& right) {
  std::error_code error;
  if (equivalent(left, right, error)) return true;
  const Path resolved = weakly_canonical(absolute(left), error);
  return !resolved.empty() && resolved == weakly_canonical(absolute(right), error);
}

bool IsStandardOutput(const Path& path) {
  struct stat file = {};
  struct stat output = {};
  return stat(path.c_str(), &file) == 0 && fstat(STDOUT_FILENO, &output) == 0 &&
         file.st_dev == output.st_dev && file.st_ino == output.st_ino;
}

// Empty if nothing is against writing there.
std::string ObjectionTo(const Path& path, const std::vector<Path>& inputs) {
  std::error_code error;
  const std::filesystem::file_status kind = status(path, error);
  if (!status_known(kind)) return "cannot be written: " + error.message();
  if (!exists(kind)) {
    const Path folder = absolute(path).parent_path();
    if (!is_directory(folder, error)) return "is in a folder that does not exist";
    if (access(folder.c_str(), W_OK) == 0) return "";
    return "cannot be written: " + std::generic_category().message(errno);
  }
  if (is_directory(kind)) return "is a directory";
  if (!is_regular_file(kind)) return "is not a regular file";
  for (const Path& input : inputs) {
    if (equivalent(path, input, error)) return "would replace the input " + PathText(input);
  }
  for (const Path& input : inputs) {
    const Path folder = is_directory(input, error) ? input : input.parent_path();
    for (const char* name : kFilesBesideWeights) {
      if (equivalent(path, folder / name, error))
        return "would replace the input " + PathText(folder / name);
    }
  }
  if (IsStandardOutput(path)) return "is standard output too";
  // In `ckptest scales --out *.gguf`, the first model is no input, and must survive all the same.
  return LooksLikeWeights(path) ? "would replace a checkpoint, or what looks like one" : "";
}

}  // namespace

std::vector<Path> FilesOf(const std::vector<Checkpoint>& checkpoints) {
  std::vector<Path> paths;
  for (const Checkpoint& checkpoint : checkpoints) {
    std::ranges::move(ArtifactOf(checkpoint).Paths(), std::back_inserter(paths));
    paths.push_back(ModelFolderOf(ArtifactOf(checkpoint)));
  }
  return paths;
}

void RequireSafeOutputs(const std::vector<Output>& outputs, const std::vector<Path>& inputs) {
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    if (!output->path) continue;
    RequireLocalOutput(*output->path);
    std::string objection = ObjectionTo(*output->path, inputs);
    for (auto earlier = outputs.begin(); earlier != output; ++earlier) {
      if (earlier->path && NameOneFile(*earlier->path, *output->path)) {
        objection = Cat("is the file of ", earlier->flag, " too");
      }
    }
    if (!objection.empty()) {
      throw UsageError(Cat(output->flag, ' ', PathText(*output->path), ' ', objection));
    }
  }
}

}  // namespace ckptest::detail::cli
