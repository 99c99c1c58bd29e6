#include "cli/json_output.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "checks/comparison/pair_text.h"
#include "cli/contents.h"
#include "dtypes/dtype_table.h"
#include "text/text.h"
#include "text/unicode.h"
#include "text/urls.h"

namespace ckptest::detail::cli {
namespace {

// Programs read these, so cast-equal keeps the spelling that was first released.
std::string_view RelationKey(Relation relation) {
  return relation == Relation::kCastEqual ? "cast-only" : Name(relation);
}

using Json = nlohmann::ordered_json;

std::string JsonText(const Json& value) { return value.dump(1, ' ', true) + '\n'; }

// JsonText of the object with "tensors" last. As a document, those would take many times their
// text.
template <class Item>
std::string TextWithTensors(Json object, const std::vector<Item>& tensors,
                            Json (*json_of)(const Item&)) {
  object["tensors"] = Json::array();
  std::string text = JsonText(object);
  text.erase(text.rfind(']'));
  for (const Item& tensor : tensors) {
    text += &tensor == tensors.data() ? "\n  " : ",\n  ";
    for (const char letter : json_of(tensor).dump(1, ' ', true))
      text += letter == '\n' ? std::string_view("\n  ") : std::string_view(&letter, 1);
  }
  text += "\n ]\n}\n";
  return text;
}

// Not null, which would compare as less than any bound.
Json FigureJson(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
}

Json StrictJson(const nlohmann::json& value) {
  if (value.is_string()) return ValidUtf8(value.get_ref<const std::string&>());
  if (value.is_number_float()) return FigureJson(value.get<double>());
  if (value.is_array()) {
    Json items = Json::array();
    for (const nlohmann::json& item : value) items.push_back(StrictJson(item));
    return items;
  }
  if (!value.is_object()) return Json(value);
  Json::object_t members;  // Appending skips the search for each key, which is linear.
  members.reserve(value.size());
  for (const auto& item : value.items()) {
    members.emplace_back(ValidUtf8(item.key()), StrictJson(item.value()));
  }
  return members;
}

const char* OutcomeKey(Outcome outcome) {
  return outcome == Outcome::kHolds      ? "holds"
         : outcome == Outcome::kViolated ? "violated"
                                         : "error";
}

Json CheckpointJson(const Checkpoint& checkpoint) {
  const Artifact& artifact = ArtifactOf(checkpoint);
  Json json = {{"path", ValidUtf8(WithoutSecrets(artifact.path))},
               {"format", artifact.format.name},
               {"files", artifact.files.size()},
               {"bytes", FileBytes(checkpoint)},
               {"tensors", DataOf(checkpoint).entries.size()}};
  for (const std::string& name : artifact.unopened) json["unopened"].push_back(ValidUtf8(name));
  if (!artifact.part_of.empty()) json["part_of"] = artifact.part_of;
  return json;
}

Json ListedJson(const ListedTensor& listed) {
  const TensorData& data = DataOf(listed.tensor);
  Json json = {{"name", ValidUtf8(listed.name)},
               {"dtype", Name(data.dtype)},
               {"shape", data.shape},
               {"encoding", listed.tensor.encoding()}};
  if (data.bytes) {
    json["bytes"] = data.bytes->size();
  } else {
    json["unsupported"] = data.unsupported;
  }
  if (listed.stats) {
    const Summary summary = listed.stats->summary();
    json["stats"] = {{"count", summary.count},
                     {"nonfinite", summary.nonfinite},
                     {"zeros", summary.zeros},
                     {"min", FigureJson(summary.min)},
                     {"max", FigureJson(summary.max)},
                     {"max_abs", FigureJson(summary.max_abs)},
                     {"l2_norm", FigureJson(summary.l2_norm)}};
  }
  return json;
}

Json SideJson(const Side& side) { return {{"dtype", Name(side.dtype)}, {"shape", side.shape}}; }

Json DistanceJson(const Distance& distance) {
  return {{"relerr", FigureJson(distance.relerr)},
          {"cos", FigureJson(distance.cos)},
          {"max_abs", FigureJson(distance.max_abs)}};
}

Json DiffRowJson(const DiffRow& row) {
  const ComparedTensor& tensor = *row.tensor;
  Json json = {{"name", ValidUtf8(tensor.name)},
               {"relation", RelationKey(tensor.relation)},
               {"passes", !row.fails}};
  if (tensor.relation != Relation::kUnexpected) json["reference"] = SideJson(tensor.reference());
  if (tensor.relation != Relation::kMissing) json["actual"] = SideJson(tensor.actual());
  if (tensor.comparable()) json.update(DistanceJson(tensor.sums.distance()));
  if (tensor.comparable() && row.fails) json["difference"] = DifferenceText(tensor);
  if (!row.cause().empty()) json["cause"] = row.cause();
  if (!row.advice().empty()) json["advice"] = row.advice();
  return json;
}

Json DivergenceJson(const Divergence& divergence) {
  const auto name_of = [](const ComparedTensor* tensor) {
    return tensor ? Json(ValidUtf8(tensor->name)) : Json();
  };
  Json order = Json::array();
  for (const ComparedTensor* step : divergence.steps()) order.push_back(name_of(step));
  return {{"first_bad", name_of(divergence.first_bad())},
          {"last_good", divergence.first_bad() ? name_of(divergence.last_good()) : Json()},
          {"largest_jump", name_of(divergence.largest_jump())},
          {"order", std::move(order)}};
}

Json ChecksJson(const std::vector<CheckResult>& results) {
  Json checks = Json::array();
  for (const CheckResult& result : results) {
    checks.push_back({{"name", result.name},
                      {"outcome", OutcomeKey(result.outcome)},
                      {"message", ValidUtf8(result.message)}});
  }
  return checks;
}

Json TypeScalesJson(const TypeScales& type) {
  const FieldScales& field = type.fields[0];
  const ScaleStats& stats = field.stats;
  Json json = {{"n_blocks", stats.blocks}, {"n_nonfinite", stats.nonfinite}};
  if (!field.percentiles.empty()) {
    for (const auto& [p, scale] : field.percentiles) {
      json[p == 0 ? "min" : p == 100 ? "max" : Cat('p', p)] = scale;
    }
    json["n_zero"] = stats.zeros;
    json["n_negative"] = stats.negative;
    json["histogram_log10"] = {{"lo", stats.histogram.low},
                               {"hi", stats.histogram.high},
                               {"counts", stats.histogram.counts}};
  }
  for (std::size_t exponent = 0; exponent < stats.exponent_shares.size(); ++exponent) {
    json["frac_by_exponent_bucket"][Cat(exponent)] = stats.exponent_shares[exponent];
  }
  json["label"] = Name(type.dtype);
  json["n_tensors"] = stats.tensors;
  return json;
}

// By ggml's id of each block type.
Json BlockTypesJson(const ScaleSurvey& survey) {
  Json types = Json::object();
  for (const TypeScales& type : survey.in_blocks) {
    Json json = TypeScalesJson(type);
    if (type.fields.size() > 1) {
      // In this format, the figures of no finite scale are null, which is how NaN is written.
      const FieldScales& second = type.fields[1];
      json["min_word"] = {{"n_nonfinite", second.stats.nonfinite},
                          {"min", second.At(0)},
                          {"p50", second.At(50)},
                          {"max", second.At(100)}};
    }
    types[Cat(Info(type.dtype).ggml_id)] = std::move(json);
  }
  return types;
}

std::string ScaleBitsText(std::uint32_t bits) {
  char digits[8];
  const std::string hex(digits, std::to_chars(std::begin(digits), std::end(digits), bits, 16).ptr);
  return Cat("0x", std::string(4 - std::min<std::size_t>(hex.size(), 4), '0'), hex);
}

// In the order of the file.
Json SurveySamplesJson(const ScaleSurvey& survey) {
  std::multimap<std::int64_t, Json> by_place;
  for (const TypeScales& type : survey.in_blocks) {
    for (const ScaleSample& sample : type.fields[0].stats.samples) {
      const Tensor tensor = survey.checkpoint.at(sample.tensor);
      const std::optional<Origin>& origin = DataOf(tensor).origin;
      by_place.emplace(origin ? origin->order : 0, Json{{"tensor", ValidUtf8(sample.tensor)},
                                                        {"dtype", Info(type.dtype).ggml_id},
                                                        {"block", 0},
                                                        {"d_bits", ScaleBitsText(sample.bits)}});
    }
  }
  Json samples = Json::array();
  for (auto& [place, sample] : by_place) samples.push_back(std::move(sample));
  return samples;
}

std::string ByInputJson(const std::vector<ScaleSurvey>& surveys, Json (*part)(const ScaleSurvey&)) {
  Json json = Json::object();
  for (const ScaleSurvey& survey : surveys) json[ValidUtf8(survey.key)] = part(survey);
  return JsonText(json);
}

}  // namespace

std::string ListingJson(const Listing& listing) {
  const Artifact& artifact = ArtifactOf(listing.checkpoint);
  return TextWithTensors(
      {{"checkpoint", CheckpointJson(listing.checkpoint)},
       {"flaws", artifact.flaws},
       {"schemes", listing.schemes},
       {"metadata", artifact.metadata ? StrictJson(artifact.metadata()) : Json::object()}},
      listing.tensors, ListedJson);
}

std::string DiffJson(const Diff& diff) {
  Json counts = Json::object();
  for (const Relation relation : kAllRelations) {
    counts[std::string(RelationKey(relation))] = diff.Count(relation);
  }
  const bool any_comparable =
      std::ranges::any_of(diff.judged->tensors, &ComparedTensor::comparable);
  Json json = {{"outcome", OutcomeKey(diff.outcome)},
               {"message", diff.verdict + diff.extras},
               {"reference", CheckpointJson(diff.reference)},
               {"actual", CheckpointJson(diff.actual)},
               {"counts", std::move(counts)},
               {"overall", any_comparable ? DistanceJson(diff.pooled) : Json()},
               {"settings", diff.settings}};
  if (diff.divergence) json["in_order"] = DivergenceJson(*diff.divergence);
  return TextWithTensors(std::move(json), diff.rows, DiffRowJson);
}

std::string ScalesJson(Outcome outcome, const std::vector<ScaleSurvey>& surveys) {
  Json inputs = Json::array();
  for (const ScaleSurvey& survey : surveys) {
    Json in_tensors = Json::array();
    for (const TypeScales& type : survey.in_tensors) in_tensors.push_back(TypeScalesJson(type));
    inputs.push_back({{"checkpoint", CheckpointJson(survey.checkpoint)},
                      {"outcome", survey.outcome ? Json(OutcomeKey(*survey.outcome)) : Json()},
                      {"message", survey.outcome ? survey.verdict : "it has no scales"},
                      {"block_types", BlockTypesJson(survey)},
                      {"scale_tensors", std::move(in_tensors)}});
  }
  return JsonText({{"outcome", OutcomeKey(outcome)}, {"inputs", std::move(inputs)}});
}

std::string CheckJson(const std::vector<CheckRun>& runs, const std::optional<Source>& source) {
  Json inputs = Json::array();
  for (const CheckRun& run : runs) {
    inputs.push_back(
        {{"outcome", OutcomeKey(run.outcome())},
         {"checkpoint", run.checkpoint ? CheckpointJson(*run.checkpoint)
                                       : Json{{"path", ValidUtf8(WithoutSecrets(run.path))}}},
         {"checks", ChecksJson(run.results)},
         {"skipped", run.skipped}});
  }
  Json json = runs.size() == 1
                  ? inputs[0]
                  : Json{{"outcome", OutcomeKey(WorstOutcome(runs))}, {"inputs", inputs}};
  if (const auto& part = runs[0].part)
    json["part"] = {{"number", part->number}, {"count", part->count}};
  if (source) json["source"] = CheckpointJson(source->opened[0]);
  if (source && source->options.adapter) json["adapter"] = CheckpointJson(source->opened[1]);
  return JsonText(json);
}

std::string WrittenJson(const Checkpoint& checkpoint, const std::vector<Path>& files,
                        const std::vector<CheckResult>& checks) {
  Json json = {{"checkpoint", CheckpointJson(checkpoint)}};
  for (const Path& file : files) json["written"].push_back(ValidUtf8(file.native()));
  if (!checks.empty()) json["checks"] = ChecksJson(checks);
  return JsonText(json);
}

std::string ErrorJson(const std::string& message) {
  return JsonText({{"outcome", OutcomeKey(Outcome::kError)}, {"message", ValidUtf8(message)}});
}

std::string NoteJson(const std::string& key, const std::string& text) {
  return JsonText(Json::object({{key, ValidUtf8(text)}}));
}

std::string DistributionsJson(const std::vector<ScaleSurvey>& surveys) {
  return ByInputJson(surveys, BlockTypesJson);
}

std::string SamplesJson(const std::vector<ScaleSurvey>& surveys) {
  return ByInputJson(surveys, SurveySamplesJson);
}

}  // namespace ckptest::detail::cli
