#include "models/config/quantisation_settings.h"

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "models/config/config_files.h"
#include "text/errors.h"
#include "text/json.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// MLX's key comes first, since its converter may leave the source's quantization_config behind.
std::optional<Settings> QuantisationObjectOf(const Settings& file) {
  const nlohmann::json* own = file.Find("quantization");
  if (own != nullptr && own->contains("bits")) return file.Object("quantization");
  for (const std::string_view key : {"quantization_config", "compression_config"}) {
    if (auto object = file.Object(key); object && !object->json().empty()) return object;
  }
  if (own != nullptr && own->contains("quant_algo")) return file.Object("quantization");
  if (const std::optional<Settings> text = file.Object("text_config")) {
    return QuantisationObjectOf(*text);
  }
  const bool is_bare = file.Find("quant_method") != nullptr || file.Find("w_bit") != nullptr ||
                       (file.Find("bits") != nullptr && file.Find("group_size") != nullptr);
  return is_bare ? std::optional(file) : std::nullopt;
}

std::string ImpliedMethod(const Settings& object, bool is_whole_file) {
  if (object.Find("quant_algo") != nullptr) return "modelopt";
  if (object.Find("w_bit") != nullptr) return "awq";
  if (object.Find("bits") == nullptr) return "unnamed";
  return is_whole_file || object.Find("desc_act") != nullptr ? "gptq" : "mlx";
}

std::string InLowerCase(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return text;
}

void RequireAgreement(const Settings& first, const Settings& second) {
  for (const std::string_view key :
       {"quant_method", "bits", "group_size", "version", "checkpoint_format"}) {
    const nlohmann::json* ours = first.Find(key);
    const nlohmann::json* theirs = second.Find(key);
    if (ours == nullptr || theirs == nullptr || *ours == *theirs) continue;
    ThrowArtifactError(first.path(),
                       Cat("the setting ", Quoted(key), " is ", BriefJson(*ours), ", but ",
                           BriefJson(*theirs), " in ", PathText(second.path().filename())));
  }
}

}  // namespace

std::optional<Settings> QuantisationSettingsOf(const Settings& file) {
  const std::optional<Settings> object = QuantisationObjectOf(file);
  if (!object) return std::nullopt;
  nlohmann::json settings = object->json();
  const std::string method =
      InLowerCase(object->Text("quant_method")
                      .value_or(ImpliedMethod(*object, &object->json() == &file.json())));
  settings["quant_method"] = method;
  const auto respell = [&](const char* theirs, const char* ours) {
    const nlohmann::json* value = object->Find(theirs);
    if (value != nullptr && object->Find(ours) == nullptr) settings[ours] = *value;
  };
  if (method == "gptq") respell("format", "checkpoint_format");
  if (method == "awq") {
    respell("w_bit", "bits");
    respell("q_group_size", "group_size");
    respell("format", "version");
    nlohmann::json& version = settings["version"];
    if (version.is_string()) version = InLowerCase(version.get<std::string>());
  }
  return Settings(std::move(settings), file.path());
}

std::optional<Settings> QuantisationSettingsIn(const std::filesystem::path& folder) {
  std::optional<Settings> found;
  for (const std::string_view name : {"config.json", "quantize_config.json", "quant_config.json",
                                      "hf_quant_config.json", "params.json"}) {
    // Other programs have a params.json too, so Mistral's is only a last resort.
    if (found && name == "params.json") break;
    const std::optional<Settings> file = ReadSettingsIfThere(folder / name);
    std::optional<Settings> more = file ? QuantisationSettingsOf(*file) : std::nullopt;
    if (!more) continue;
    if (found) {
      // ModelOpt describes one model to two readers, as "modelopt" and under another method.
      if (more->Text("quant_method") != "modelopt") RequireAgreement(*found, *more);
      nlohmann::json merged = found->json();
      for (const auto& item : more->json().items()) {
        if (found->Find(item.key()) == nullptr) merged[item.key()] = item.value();
      }
      // If either says so, the weights cannot be read without their g_idx.
      if (more->Flag("desc_act") == true) merged["desc_act"] = true;
      more = Settings(std::move(merged), found->path());
    }
    found = std::move(more);
  }
  return found;
}

}  // namespace ckptest::detail
