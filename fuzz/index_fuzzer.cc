// The input is an index, beside sound shards.
#include <filesystem>

#include "harness.h"

void ckptest::fuzz::Fuzz(std::string_view input) {
  static const Path folder = [] {
    std::filesystem::copy(DataPath("safetensors/sharded"), ScratchFolder());
    return ScratchFolder();
  }();
  WriteScratch("model.safetensors.index.json", input);
  Exercise(folder);
}
