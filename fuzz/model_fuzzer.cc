// Fuzzes what gives tensors their meaning: configurations, schemes, adapters, tokenizers and GGUF
// keys. The first line names a file beside or in a sound model, such as "schemes/awq/config.json"
// or "layouts/bert.gguf". The rest replaces a text file, or the start of a file of weights.
#include <filesystem>
#include <functional>
#include <set>
#include <string>

#include "checks/fidelity/agreement/check.h"
#include "checks/fidelity/faithful/check.h"
#include "ckptest/layout.h"
#include "harness.h"
#include "io/file.h"

namespace ckptest::fuzz {
namespace {

// The files of the sound models, and the text files that a model may have but does not.
std::set<Path> ReplaceableFiles() {
  std::set<Path> files;
  for (const Path& name : CopyToScratch({"adapters", "layouts", "rounding", "schemes"})) {
    if (!std::filesystem::is_directory(DataPath(name))) {
      files.insert(name);
      continue;
    }
    for (const char* text : {"tokenizer.json", "tokenizer_config.json", "vocab.json", "vocab.txt",
                             "generation_config.json", "hf_quant_config.json"}) {
      files.insert(name / text);
    }
  }
  return files;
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
  static const std::set<Path> files = ReplaceableFiles();
  const auto [first_line, start] = SplitFirstLine(input);
  const auto name = files.find(first_line);
  if (name == files.end()) return;

  std::string content;
  if (name->extension() == ".gguf" || name->extension() == ".safetensors") {
    const detail::FilePtr sound = detail::File::Open(DataPath(*name));
    content = ReadString(*sound, 0, sound->size());
  }
  const Replacement replacement(*name, content.replace(0, start.size(), start));
  Attempt([&] { ExerciseModel(*name); });
}

}  // namespace ckptest::fuzz
