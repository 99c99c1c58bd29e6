#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ckptest/layout.h"
#include "models/layouts/gguf_layout.h"
#include "models/layouts/layout_advice.h"
#include "models/layouts/onnx_names.h"
#include "tensor/data.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

std::vector<CheckpointEntry> RestoredFromGguf(const Checkpoint& gguf) {
  const auto layout = std::make_shared<const GgufLayout>(gguf);
  if (!layout->knows_a_weight()) {
    ThrowUsageError([&](Voice voice) {
      return Cat(LayoutViewName(voice), ": no tensor of ",
                 PathText(DataOf(gguf).artifacts[0]->path),
                 " has the GGUF name of a weight of its architecture",
                 Say(voice, "; apply it once, before views that rename", ""));
    });
  }
  std::vector<CheckpointEntry> entries;
  for (std::size_t index = 0; index < DataOf(gguf).entries.size(); ++index) {
    const std::vector<Conversion> conversions = layout->At(index);
    for (std::size_t i = 0; i < conversions.size(); ++i) {
      for (std::size_t j = 0; j < conversions[i].restored.size(); ++j) {
        const auto& [name, tensor] = conversions[i].restored[j];
        const auto again = [=] { return layout->At(index).at(i).restored.at(j).tensor; };
        const CheckpointEntry& stored = DataOf(gguf).entries[index];
        entries.push_back(layout->IsMadeOnDemand(index) ? stored.As(name, again)
                                                        : stored.As(name, tensor));
      }
    }
  }
  return entries;
}

}  // namespace
}  // namespace detail

Checkpoint InHuggingFaceLayout(const Checkpoint& gguf) {
  using namespace detail;
  const CheckpointData& data = DataOf(gguf);
  if (IsOnnx(gguf)) return MakeCheckpoint({WithSourceNamesOfOnnx(data), data.artifacts});
  if (!IsGguf(gguf)) {
    throw UsageError("InHuggingFaceLayout needs a GGUF or ONNX file, or a view of one");
  }
  std::vector<CheckpointEntry> entries = RestoredFromGguf(gguf);
  std::ranges::sort(entries, {}, &CheckpointEntry::name);
  const auto twin = std::ranges::adjacent_find(entries, {}, &CheckpointEntry::name);
  if (twin != entries.end()) {
    ThrowUsageError([&](Voice voice) {
      return Cat(LayoutViewName(voice), " gives two tensors the name ", Quoted(twin->name));
    });
  }
  return MakeCheckpoint({std::move(entries), data.artifacts});
}

}  // namespace ckptest
