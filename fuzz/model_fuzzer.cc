// Fuzzes what gives tensors their meaning: configurations, schemes, adapters, tokenizers and GGUF
// keys. The first line names a file beside or in a sound model, such as "schemes/awq/config.json"
// or "layouts/bert.gguf". The rest replaces a text file, or the start of a file of weights.
#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "checks/fidelity/agreement/check.h"
#include "checks/fidelity/faithful/check.h"
#include "ckptest/layout.h"
#include "harness.h"
#include "io/file.h"

namespace ckptest::fuzz {
namespace {

constexpr OpenOptions kSmallHeaders = {.max_header_bytes = 4 << 20};

// Copies the models to the scratch folder. Gives each file's content, or none for a text file that
// a model may have but does not.
std::map<std::string, std::optional<std::string>> CopySoundModels() {
  std::map<std::string, std::optional<std::string>> contents;
  for (const char* family : {"adapters", "layouts", "rounding", "schemes"}) {
    const Path copy = ScratchFolder() / family;
    std::filesystem::copy(DataPath(family), copy, std::filesystem::copy_options::recursive);
    for (const auto& entry : std::filesystem::recursive_directory_iterator(copy)) {
      const Path name = entry.path().lexically_relative(ScratchFolder());
      if (entry.is_regular_file()) {
        const detail::FilePtr file = detail::File::Open(entry);
        contents[name] = ReadString(*file, 0, file->size());
        continue;
      }
      for (const char* text : {"tokenizer.json", "tokenizer_config.json", "vocab.json", "vocab.txt",
                               "generation_config.json", "hf_quant_config.json"}) {
        contents.try_emplace(name / text);
      }
    }
  }
  return contents;
}

// Here a UsageError is a proper answer too: a model may be of the wrong kind for a step.
void Attempt(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error&) {
  }
}

void Explain(const detail::Check& check, const Checkpoint& subject) {
  detail::Judge(check, subject).explain(detail::Voice::kCpp);
}

void ExerciseModel(const Path& name) {
  const bool is_gguf = name.extension() == ".gguf";
  const Path folder = is_gguf ? name.parent_path() / name.stem() : name.parent_path();
  const Checkpoint model =
      Checkpoint::Open(ScratchFolder() / (is_gguf ? name : folder), kSmallHeaders);
  if (*name.begin() == "adapters") {
    const char* base = folder.filename().string().starts_with("gpt2") ? "gpt2" : "llama";
    return ReadLastValues(Merged(Checkpoint::Open(DataPath("adapters/bases") / base), model));
  }
  Attempt([&] { ReadLastValues(is_gguf ? InHuggingFaceLayout(model) : Dequantized(model)); });
  Attempt([&] { Explain(detail::AgreementCheck(), model); });

  const Path gguf = DataPath(folder.string() + ".gguf");
  if (!is_gguf && std::filesystem::exists(gguf)) {
    Attempt([&] { Explain(detail::FaithfulCheck(model, 1, {}), Checkpoint::Open(gguf)); });
  }
  Explain(detail::FaithfulCheck(is_gguf ? Checkpoint::Open(DataPath(folder)) : model, 1, {}),
          model);
}

}  // namespace

void Fuzz(std::string_view input) {
  static const auto sound_files = CopySoundModels();
  const auto [first_line, start] = SplitFirstLine(input);
  const auto sound = sound_files.find(std::string(first_line));
  if (sound == sound_files.end()) return;

  const Path name = sound->first;
  std::string content(start);
  if (name.extension() == ".gguf" || name.extension() == ".safetensors") {
    content += sound->second->substr(std::min(start.size(), sound->second->size()));
  }
  const Path path = WriteScratch(name, content);
  Attempt([&] { ExerciseModel(name); });
  if (sound->second) {
    WriteScratch(name, *sound->second);
  } else {
    std::filesystem::remove(path);
  }
}

}  // namespace ckptest::fuzz
