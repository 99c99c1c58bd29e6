#include "formats/shards/total_size.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>
#include <tuple>
#include <vector>

#include "dtypes/dtype_table.h"
#include "formats/safetensors/safetensors.h"
#include "tensor/extras.h"
#include "text/json.h"
#include "text/numbers.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Writers have recorded numbers as integers, as floats and as text.
std::optional<double> RecordedNumber(const nlohmann::json& value) {
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) return std::nullopt;
  const auto& text = value.get_ref<const std::string&>();
  return ParseNumber<std::int64_t>(text);
}

// The tensors' bytes, then the other sums that writers have recorded: they count tied tensors once,
// older ones count a bool as one bit, and some add up the files.
std::vector<double> PlausibleTotalSizes(const Index& shards) {
  double all = 0, tied = 0, bools = 0, files = 0;
  std::set<std::tuple<const File*, std::int64_t, std::int64_t>> places;
  for (const StoredTensor& tensor : shards.tensors) {
    const TensorData data = tensor.data();
    if (IsExtra(data)) continue;
    const auto size = static_cast<double>(data.bytes->size());
    all += size;
    if (data.dtype == DType::kBOOL) bools += size;
    if (data.origin && data.origin->offset &&
        !places.emplace(data.origin->file.get(), *data.origin->offset, data.bytes->size()).second) {
      tied += size;
    }
  }
  for (const FilePtr& file : shards.artifact.files) files += static_cast<double>(file->size());
  return {all, all - tied, all - bools * 7 / 8, all - tied - bools * 7 / 8, files};
}

// torch.save keeps the whole storage of a view, as one member. 0 if the members are not known.
double BytesOfSavedStorages(const Artifact& artifact) {
  double bytes = 0;
  if (!artifact.checksums) return bytes;
  for (const StoredChecksum& member : artifact.checksums()) {
    if (!member.tensors.empty()) bytes += static_cast<double>(member.bytes->size());
  }
  return bytes;
}

// The layers of one stack, such as "model.layers.": in each, the bytes under each rest of a name.
using LayerStack = std::map<std::int64_t, std::map<std::string_view, std::int64_t>>;

std::map<std::string_view, LayerStack> LayerStacks(const std::vector<StoredTensor>& tensors) {
  std::map<std::string_view, LayerStack> stacks;
  for (const StoredTensor& tensor : tensors) {
    const std::string_view name = tensor.name;
    // Every number counts, so that a layer's experts are a stack too.
    for (std::size_t at = 0; at < name.size(); at = std::min(name.find('.', at), name.size()) + 1) {
      std::uint32_t layer = 0;
      const auto [end, error] = std::from_chars(name.data() + at, name.data() + name.size(), layer);
      const std::string_view rest = name.substr(end - name.data());
      if (error != std::errc() || !(rest.empty() || rest.starts_with('.'))) continue;
      stacks[name.substr(0, at)][layer][rest] = tensor.bytes().value_or(0);
    }
  }
  return stacks;
}

// A tensor or a layer that is absent, and that would take just `bytes` to judge by its namesakes.
std::optional<std::string> AbsenteeOfSize(std::string_view prefix, const LayerStack& layers,
                                          std::int64_t bytes) {
  std::set<std::string_view> rests;
  for (const auto& [layer, tensors] : layers) {
    std::int64_t sum = 0;
    for (const auto& [rest, size] : tensors) {
      sum += size;
      if (size == bytes) rests.insert(rest);
    }
    if (sum != bytes) continue;
    // After the last layer, a lone tensor is as likely to be the other half of a storage.
    const bool is_last = layer == layers.rbegin()->first;
    if (layer > 0 && !layers.contains(layer - 1)) return Cat(prefix, layer - 1, ".*");
    if (is_last && tensors.size() > 1 && layers.size() > 1) return Cat(prefix, layer + 1, ".*");
  }
  for (const std::string_view rest : rests) {
    for (const auto& [layer, tensors] : layers) {
      if (!tensors.contains(rest)) return Cat(prefix, layer, rest);
    }
  }
  return std::nullopt;
}

// Hugging Face's writers count the whole storage of a view, of which safetensors keeps no trace. So
// their `surplus` is forgiven unless something else tells of a loss. Returns what does, as a
// clause, which is empty if no view can account for it.
std::optional<std::string> SignOfLoss(const nlohmann::json& metadata, const Index& shards,
                                      std::int64_t surplus) {
  double elements = 0;
  bool is_whole_elements = false;
  for (const StoredTensor& tensor : shards.tensors) {
    elements += static_cast<double>(ElementCount(tensor.shape()).value_or(0));
    is_whole_elements = is_whole_elements || surplus % Info(tensor.dtype()).block_bytes == 0;
  }
  for (const auto& [prefix, layers] : LayerStacks(shards.tensors)) {
    if (const auto name = AbsenteeOfSize(prefix, layers, surplus)) {
      return Cat("; the difference is what ", NameText(*name), " would take, which is absent");
    }
  }
  const auto parameters = metadata.find("total_parameters");
  if (parameters != metadata.end() && RecordedNumber(*parameters) > elements) {
    return Cat("; its total_parameters is ", BriefJson(*parameters), ", but they hold ",
               std::llround(elements));
  }
  const bool from_pytorch = shards.artifact.format != kSafetensorsFormat ||
                            shards.artifact.metadata().value("format", "") == "pt";
  if (from_pytorch && is_whole_elements) return std::nullopt;
  return "";
}

}  // namespace

std::optional<std::string> TotalSizeFlaw(const nlohmann::json& metadata, const Index& shards) {
  const auto field = metadata.find("total_size");
  const auto has_size = [](const StoredTensor& tensor) { return tensor.bytes().has_value(); };
  if (field == metadata.end() || field->is_null() ||
      !std::all_of(shards.tensors.begin(), shards.tensors.end(), has_size)) {
    return std::nullopt;
  }
  const double recorded = RecordedNumber(*field).value_or(-1);
  const auto agrees = [&](double total) { return std::abs(recorded - total) < 1; };
  const std::vector<double> totals = PlausibleTotalSizes(shards);
  if (std::any_of(totals.begin(), totals.end(), agrees)) return std::nullopt;

  const double storages = BytesOfSavedStorages(shards.artifact);
  if (storages > 0 && agrees(storages)) return std::nullopt;
  const double most = shards.artifact.format == kSafetensorsFormat ? 0x1p62 : totals.back();
  std::optional<std::string> sign = "";
  if (storages == 0 && recorded > totals.front() && recorded < most) {
    sign = SignOfLoss(metadata, shards, std::llround(recorded - totals.front()));
  }
  if (!sign) return std::nullopt;
  return Cat("the index's total_size is ", BriefJson(*field), ", but the tensors take ",
             std::llround(totals.front()), " bytes", *sign);
}

}  // namespace ckptest::detail
