#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "models/config/config_files.h"
#include "models/config/model_settings.h"
#include "models/config/quantisation_settings.h"
#include "support/file_builders.h"
#include "support/testing.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using detail::Settings;

Settings SettingsOfText(const std::string& text) {
  return {nlohmann::json::parse(text), "config.json"};
}

std::optional<Settings> QuantisationInFile(const std::string& name, const std::string& text) {
  const TempDir folder;
  folder.Write(name, text);
  return detail::QuantisationSettingsIn(folder.path());
}

TEST(Settings, CheckTypes) {
  const Settings settings = SettingsOfText(R"({"a": 4.0, "b": 4.5, "c": null, "d": [1, "2"]})");
  EXPECT_EQ(settings.Integer("a"), 4);
  EXPECT_EQ(settings.Integer("c"), std::nullopt);
  EXPECT_EQ(settings.Text("absent"), std::nullopt);
  EXPECT_THAT([&] { settings.Integer("b"); },
              ThrowsWith<ArtifactError>("config.json: the setting \"b\" is 4.5, not an integer"));
  EXPECT_THROW(settings.Integers("d"), ArtifactError);
  EXPECT_THROW(settings.Object("a"), ArtifactError);
  EXPECT_THROW(SettingsOfText("[]"), ArtifactError);
}

TEST(ConfigFolder, IsBesideAFileOrAnIndexOrInAFolder) {
  const TempDir root;
  const Path folder = CopyOfData("schemes/awq", root / "awq");
  const Path index = root.Write("awq/model.safetensors.index.json", R"({"weight_map": {
      "model.norm.weight": "model.safetensors", "model.up.qweight": "model.safetensors",
      "model.up.qzeros": "model.safetensors", "model.up.scales": "model.safetensors"}})");
  for (const Path& path : {folder, folder / "model.safetensors", index}) {
    EXPECT_EQ(detail::ConfigFolderOf(*detail::DataOf(Checkpoint::Open(path)).artifacts[0]), folder);
  }
}

TEST(ModelSettings, AreTheSameInTransformers4And5) {
  const Settings old = detail::ModelSettingsIn(SettingsOfText(R"({"torch_dtype": "bfloat16",
      "rope_theta": 1e6, "rope_scaling": {"type": "yarn", "factor": 4}, "num_local_experts": 8})"));
  const Settings recent = detail::ModelSettingsIn(SettingsOfText(R"({"dtype": "bfloat16",
      "rope_parameters": {"rope_theta": 1e6, "rope_type": "yarn", "factor": 4}, "num_experts": 8})"));
  for (const Settings& model : {old, recent}) {
    EXPECT_EQ(model.Text("dtype"), "bfloat16");
    EXPECT_EQ(model.Number("rope_theta"), 1e6);
    EXPECT_EQ(model.Integer("num_experts"), 8);
    EXPECT_EQ(model.Object("rope_scaling")->json().dump(), R"({"factor":4,"rope_type":"yarn"})");
  }
}

TEST(ModelSettings, PreferTheTextModel) {
  const Settings model = detail::ModelSettingsIn(SettingsOfText(R"({"hidden_size": 1, "dtype": "x",
      "text_config": {"n_embd": 2, "dtype": null, "rope_parameters": {"rope_type": "default"}}})"));
  EXPECT_EQ(model.Integer("hidden_size"), 2);
  EXPECT_EQ(model.Text("dtype"), "x");
  EXPECT_EQ(model.Find("rope_scaling"), nullptr);
}

TEST(QuantisationSettings, AreFoundWhereEachWriterPutsThem) {
  const std::string cases[][3] = {
      {"config.json", R"({"quantization_config": {"quant_method": "GPTQ"}})", "gptq"},
      {"config.json", R"({"text_config": {"quantization_config": {"quant_method": "fp8"}}})",
       "fp8"},
      {"config.json",
       R"({"quantization": {"bits": 4}, "quantization_config": {"quant_method": "fp8"}})", "mlx"},
      {"config.json",
       "\xEF\xBB\xBF{\r\n\"quantization_config\": {\"quant_method\": \"awq\"}\r\n}\r\n", "awq"},
      {"quantize_config.json", R"({"bits": 4, "group_size": 128})", "gptq"},
      {"quant_config.json", R"({"w_bit": 4, "q_group_size": 128})", "awq"},
      {"hf_quant_config.json", R"({"quantization": {"quant_algo": "NVFP4"}})", "modelopt"},
  };
  for (const auto& [name, text, method] : cases) {
    EXPECT_EQ(QuantisationInFile(name, text).value().Text("quant_method"), method) << text;
  }
  EXPECT_FALSE(QuantisationInFile("config.json", R"({"quantization_config": null})"));
  EXPECT_THAT([] { QuantisationInFile("config.json", "{"); },
              ThrowsWith<ArtifactError>("config.json"));
}

TEST(QuantisationSettings, OfTwoFilesAddUpAndMustAgree) {
  const TempDir folder;
  folder.Write("config.json", R"({"quantization_config": {"quant_method": "gptq", "bits": 4}})");
  folder.Write("quantize_config.json", R"({"bits": 4, "group_size": 32, "format": "gptq_v2"})");
  EXPECT_EQ(detail::QuantisationSettingsIn(folder.path())->Text("checkpoint_format"), "gptq_v2");
  folder.Write("quantize_config.json", R"({"bits": 8, "group_size": 32})");
  EXPECT_THAT([&] { detail::QuantisationSettingsIn(folder.path()); },
              ThrowsWith<ArtifactError>("\"bits\" is 4, but 8 in quantize_config.json"));
}

}  // namespace
}  // namespace ckptest::test
