#include "models/config/rope_tables.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "text/errors.h"
#include "text/json.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kMostRopeFrequencies = 1 << 16;

std::int64_t FrequencyCount(const ModelDescription& model, std::string_view head_size) {
  const Stated* size = model.Find(head_size);  // A guess will do: it is the converter's too.
  if (size == nullptr || !size->value.is_number_integer()) return 0;
  return std::clamp<std::int64_t>(size->value.get<std::int64_t>() / 2, 0, kMostRopeFrequencies);
}

// Fast rotations stay, slow ones are divided by the factor, and those between are blended.
std::vector<double> Llama3Table(const ModelDescription& model, const Settings& scaling) {
  const double base = model.config->Number("rope_theta").value_or(10000);
  const double factor = scaling.Number("factor").value_or(8);
  const double low = scaling.Number("low_freq_factor").value_or(1);
  const double high = scaling.Number("high_freq_factor").value_or(4);
  const double context = scaling.Number("original_max_position_embeddings").value_or(8192);
  std::vector<double> table(FrequencyCount(model, "head_size"));
  for (std::size_t i = 0; i < table.size(); ++i) {
    const double exponent = static_cast<double>(i) / static_cast<double>(table.size());
    const double turns = context / (2 * std::numbers::pi * std::pow(base, exponent));
    const double kept = turns > high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    table[i] = 1 / (kept + (1 - kept) / factor);
  }
  return table;
}

// Only the first frequencies rotate. A huge divisor stops the others.
std::vector<double> ProportionalTable(const ModelDescription& model) {
  const nlohmann::json* part = FindInJson(
      model.config->json(), "/rope_parameters/full_attention/partial_rotary_factor"_json_pointer);
  std::vector<double> table(FrequencyCount(model, "global_head_size"), 1e30);
  const double rotated = static_cast<double>(table.size()) *
                         (part != nullptr && part->is_number() ? part->get<double>() : 1);
  for (std::size_t i = 0; i < table.size() && static_cast<double>(i + 1) <= rotated; ++i) {
    table[i] = 1;
  }
  return table;
}

std::vector<double> ListedTable(const Settings& scaling, std::string_view key) {
  const nlohmann::json* list = scaling.Find(key);
  if (list == nullptr) return {};
  if (!list->is_array() || !std::ranges::all_of(*list, &nlohmann::json::is_number)) {
    ThrowArtifactError(scaling.path(), Cat("the setting ", Quoted(key), " is ", BriefJson(*list),
                                           ", not a list of numbers"));
  }
  return list->get<std::vector<double>>();
}

}  // namespace

RopeTables ComputeRopeTables(const ModelDescription& model, const Settings& scaling) {
  RopeTables tables = {{"rope_factors_long", ListedTable(scaling, "long_factor")},
                       {"rope_factors_short", ListedTable(scaling, "short_factor")}};
  const std::optional<std::string> kind = scaling.Text("rope_type");
  if (kind == "llama3") tables["rope_freqs"] = Llama3Table(model, scaling);
  if (kind == "proportional") tables["rope_freqs"] = ProportionalTable(model);
  std::erase_if(tables, [](const auto& item) { return item.second.empty(); });
  return tables;
}

RopeTables ReadRopeTables(const Checkpoint& gguf) {
  RopeTables tables;
  for (const std::string_view name : kRopeTableNames) {
    if (!gguf.contains(Cat(name, ".weight"))) continue;
    const Tensor tensor = gguf.at(Cat(name, ".weight"));
    if (tensor.size() > kMostRopeFrequencies) {
      throw ArtifactError(Cat(name, ".weight has ", Count(tensor.size(), "value"),
                              ", which is too many for a table of RoPE frequencies"));
    }
    std::vector<double>& table = tables[std::string(name)];
    table.resize(tensor.size());
    tensor.Read(0, table);
  }
  return tables;
}

}  // namespace ckptest::detail
