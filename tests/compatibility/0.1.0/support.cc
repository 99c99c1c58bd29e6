#include "support.h"

#include <sys/wait.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>

namespace {

template <class T>
std::string BytesOfValue(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

Path DataFile(const std::string& name) { return Path(DATA_FOLDER) / name; }
Checkpoint LlamaSource() { return Checkpoint::Open(DataFile("llama.safetensors")); }
Checkpoint LlamaGguf() { return Checkpoint::Open(DataFile("llama.gguf")); }

Tensor Vector(std::vector<double> values) {
  const Shape shape = {std::ssize(values)};
  return {shape, std::move(values)};
}

Checkpoint Single(std::vector<double> values) {
  return Checkpoint({{"w", Vector(std::move(values))}});
}

std::vector<double> ValuesOf(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  tensor.Read(0, values);
  return values;
}

void InScratchFolder::SetUp() {
  std::string pattern = std::filesystem::temp_directory_path() / "ckptest-XXXXXX";
  ASSERT_NE(mkdtemp(pattern.data()), nullptr);
  scratch_ = pattern;
  previous_ = std::filesystem::current_path();
  current_path(scratch_);
  create_directory_symlink(Path(DATA_FOLDER), "data");
  for (const char* name : {"CKPTEST_ROOT", "CKPTEST_IF_ABSENT", "CKPTEST_THREADS"}) unsetenv(name);
}

void InScratchFolder::TearDown() {
  current_path(previous_);
  remove_all(scratch_);
}

void InScratchFolder::WriteText(const Path& path, const std::string& text) {
  create_directories(absolute(path).parent_path());
  std::ofstream(path, std::ios::binary) << text;
}

std::string InScratchFolder::ReadText(const Path& path) {
  std::ifstream in(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(in), {}};
}

void InScratchFolder::SaveTensors(const Path& path, const std::map<std::string, Tensor>& tensors) {
  nlohmann::json header;
  std::string bytes;
  for (const auto& [name, tensor] : tensors) {
    const std::size_t begin = bytes.size();
    for (const double value : ValuesOf(tensor)) {
      bytes += tensor.dtype() == DType::kF64   ? BytesOfValue(value)
               : tensor.dtype() == DType::kF32 ? BytesOfValue(static_cast<float>(value))
                                               : BytesOfValue(std::uint8_t{0x38});
    }
    header[name] = {{"dtype", Name(tensor.dtype())},
                    {"shape", tensor.shape()},
                    {"data_offsets", {begin, bytes.size()}}};
  }
  const std::string text = header.dump();
  WriteText(path, BytesOfValue(std::uint64_t{text.size()}) + text + bytes);
}

void InScratchFolder::SaveFlawedShards() {
  SaveTensors("sharded/model-00001-of-00002.safetensors", {{"a", Vector({1, 2})}});
  SaveTensors("sharded/model-00002-of-00002.safetensors", {{"b", Vector({3, 4})}});
  WriteText("sharded/model.safetensors.index.json", R"({"metadata": {"total_size": 5},
    "weight_map": {"a": "model-00001-of-00002.safetensors",
                   "b": "model-00002-of-00002.safetensors"}})");
}

Finished InScratchFolder::Shell(const std::string& line) {
  Finished finished;
  std::FILE* pipe = popen(("(" + line + ") 2>errors.txt").c_str(), "r");
  if (pipe == nullptr) return finished;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) finished.out += static_cast<char>(c);
  const int status = pclose(pipe);
  if (WIFEXITED(status)) finished.code = WEXITSTATUS(status);
  return finished;
}
