#include "models/adapters/lora_settings.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "io/file.h"
#include "models/config/config_files.h"
#include "models/config/python_regex.h"
#include "text/errors.h"
#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail {
namespace {

constexpr std::pair<std::string_view, LoraPart> kLoraEndings[] = {
    {".lora_A.weight", LoraPart::kA},
    {".lora_B.weight", LoraPart::kB},
    {".lora_B.bias", LoraPart::kBiasOfB},
    {".lora_embedding_A", LoraPart::kEmbeddingA},
    {".lora_embedding_B", LoraPart::kEmbeddingB},
    {".lora_magnitude_vector", LoraPart::kMagnitude},
    {".lora_magnitude_vector.weight", LoraPart::kMagnitude},
    {".token_adapter.trainable_tokens_delta", LoraPart::kTokenRows},
};

constexpr std::int64_t kDefaultRankAndAlpha = 8;

// The first pattern that matches counts, and a parsed object has forgotten the order of its keys.
std::vector<std::string> PatternsInFileOrder(const Settings& settings, std::string_view setting) {
  const std::optional<Settings> patterns = settings.Object(setting);
  if (!patterns || patterns->json().empty()) return {};
  std::vector<std::string> keys;
  bool is_inside = false;
  const auto note = [&](int depth, nlohmann::json::parse_event_t event, nlohmann::json& value) {
    if (event != nlohmann::json::parse_event_t::key) return true;
    if (depth == 1) is_inside = value.get<std::string>() == setting;
    if (depth == 2 && is_inside) keys.push_back(value.get<std::string>());
    return true;
  };
  const FilePtr file = File::Open(settings.path());
  const std::string text = AsUtf8(ReadString(*file, 0, file->size()));
  if (nlohmann::json::parse(text, note, /*allow_exceptions=*/false).is_discarded()) {
    ThrowArtifactError(settings.path(), "one of its settings is not a finite number");
  }
  return keys;
}

bool IsPlainPattern(std::string_view pattern) {
  return std::ranges::all_of(pattern, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.';
  });
}

}  // namespace

AdapterName ParseAdapterName(std::string_view name) {
  constexpr std::string_view kWrapper = "base_model.model.";
  constexpr std::string_view kBaseLayer = ".base_layer.";
  constexpr std::string_view kTokenAdapter = ".token_adapter.";
  std::string owner(name.substr(name.starts_with(kWrapper) ? kWrapper.size() : 0));
  for (std::size_t at = 0; (at = owner.find(kBaseLayer, at)) != owner.npos;) {
    owner.replace(at, kBaseLayer.size(), ".");
  }
  for (const auto& [ending, part] : kLoraEndings) {
    if (owner.ends_with(ending)) return {owner.substr(0, owner.size() - ending.size()), part};
  }
  if (const std::size_t at = owner.find(kTokenAdapter); at != owner.npos) {
    owner.replace(at, kTokenAdapter.size(), ".");
  }
  return {owner, owner.find(".lora_") == owner.npos ? LoraPart::kWhole : LoraPart::kUnknown};
}

std::string_view EndingOf(LoraPart part) {
  for (const auto& [ending, its_part] : kLoraEndings) {
    if (its_part == part) return ending;
  }
  return {};
}

LoraSettings::LoraSettings(const std::filesystem::path& file) : settings_(ReadSettings(file)) {
  const std::optional<std::string> method = settings_.Text("peft_type");
  if (!method) ThrowArtifactError(file, "it has no \"peft_type\", so the method is unknown");
  if (*method != "LORA") {
    ThrowArtifactError(
        file, Cat("the PEFT method ", Quoted(*method), " is unsupported; only \"LORA\" is known"));
  }
  rank_patterns_ = PatternsInFileOrder(settings_, "rank_pattern");
  alpha_patterns_ = PatternsInFileOrder(settings_, "alpha_pattern");
}

std::int64_t LoraSettings::RankOf(std::string_view module) const {
  const std::string* key = FirstMatch("rank_pattern", rank_patterns_, module);
  const std::int64_t rank = key != nullptr
                                ? settings_.Object("rank_pattern")->Integer(*key).value_or(0)
                                : settings_.Integer("r").value_or(kDefaultRankAndAlpha);
  if (rank > 0) return rank;
  ThrowArtifactError(settings_.path(), Cat("the rank of ", Quoted(module), " is not positive"));
}

double LoraSettings::AlphaOf(std::string_view module) const {
  const std::string* key = FirstMatch("alpha_pattern", alpha_patterns_, module);
  const double alpha = key != nullptr
                           ? settings_.Object("alpha_pattern")->Number(*key).value_or(NAN)
                           : settings_.Number("lora_alpha").value_or(kDefaultRankAndAlpha);
  if (std::isfinite(alpha)) return alpha;
  ThrowArtifactError(settings_.path(),
                     Cat("the alpha of ", Quoted(module), " is not a finite number"));
}

double LoraSettings::ScaleOf(std::string_view module) const {
  const auto rank = static_cast<double>(RankOf(module));
  return AlphaOf(module) / (settings_.Flag("use_rslora") == true ? std::sqrt(rank) : rank);
}

bool LoraSettings::Targets(std::string_view module) const {
  if (IsListed("exclude_modules", module) || SavesWhole(module)) return false;
  const nlohmann::json* targets = settings_.Find("target_modules");
  if (targets == nullptr || *targets == "all-linear") return true;
  if (!IsListed("target_modules", module)) return false;
  // The choice of layers narrows neither a regex nor a full name.
  return targets->is_string() || IsInChosenLayer(module) ||
         std::find(targets->begin(), targets->end(), std::string(module)) != targets->end();
}

bool LoraSettings::SavesWhole(std::string_view module) const {
  const auto saved = settings_.Texts("modules_to_save");
  if (!saved) return false;
  for (;; module = module.substr(0, module.rfind('.'))) {
    if (FirstMatch("modules_to_save", *saved, module) != nullptr) return true;
    if (module.find('.') == module.npos) return false;
  }
}

const std::string* LoraSettings::FirstMatch(std::string_view setting,
                                            const std::vector<std::string>& patterns,
                                            std::string_view module) const {
  for (const std::string& pattern : patterns) {
    if (EndsWithPattern(setting, pattern, module)) return &pattern;
  }
  return nullptr;
}

// A string is a regex for the whole name, and a list holds the last parts of names.
bool LoraSettings::IsListed(std::string_view setting, std::string_view module) const {
  const nlohmann::json* value = settings_.Find(setting);
  if (value == nullptr) return false;
  if (value->is_string()) return MatchesWhole(setting, value->get<std::string>(), module);
  return std::ranges::any_of(*settings_.Texts(setting), [&](const std::string& ending) {
    return module == ending || module.ends_with('.' + ending);
  });
}

// The layer is the first number after layers_pattern, or without one, after two other parts.
bool LoraSettings::IsInChosenLayer(std::string_view module) const {
  const nlohmann::json* chosen = settings_.Find("layers_to_transform");
  if (chosen == nullptr || chosen->empty()) return true;
  const std::vector<std::int64_t> layers =
      chosen->is_array() ? *settings_.Integers("layers_to_transform")
                         : std::vector{*settings_.Integer("layers_to_transform")};
  std::vector<std::string> patterns = {R"([^.]*\.[^.]*)"};
  if (const auto* given = settings_.Find("layers_pattern");
      given && !given->empty() && *given != "") {
    patterns = given->is_string() ? std::vector{given->get<std::string>()}
                                  : *settings_.Texts("layers_pattern");
  }
  for (const std::string& pattern : patterns) {
    for (std::size_t dot = 0; (dot = module.find('.', dot + 1)) != module.npos;) {
      const std::string_view rest = module.substr(dot + 1);
      std::int64_t layer = 0;
      const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), layer);
      if (error == std::errc() && rest.substr(end - rest.data()).starts_with('.') &&
          EndsWithPattern("layers_pattern", pattern, module.substr(0, dot))) {
        return std::ranges::count(layers, layer) > 0;
      }
    }
  }
  return false;
}

bool LoraSettings::EndsWithPattern(std::string_view setting, const std::string& pattern,
                                   std::string_view module) const {
  if (!IsPlainPattern(pattern))
    return MatchesWhole(setting, Cat("(.*\\.)?(", pattern, ")"), module);
  // Some files have a pattern for each of a thousand modules, for which regexes are too slow.
  if (pattern.size() > module.size()) return false;
  const std::size_t start = module.size() - pattern.size();
  return (start == 0 || module[start - 1] == '.') &&
         std::ranges::equal(pattern, module.substr(start),
                            [](char wanted, char is) { return wanted == '.' || wanted == is; });
}

bool LoraSettings::MatchesWhole(std::string_view setting, const std::string& pattern,
                                std::string_view module) const {
  if (const auto matches = RegexMatches(pattern, module, Anchor::kBoth)) return *matches;
  ThrowArtifactError(
      settings_.path(),
      Cat("the setting ", Quoted(setting),
          " has a regex that cannot be read, or is too long to match: ", Quoted(pattern)));
}

}  // namespace ckptest::detail
