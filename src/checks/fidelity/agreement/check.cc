#include "checks/fidelity/agreement/check.h"

#include <algorithm>
#include <utility>

#include "checks/fidelity/agreement/rules.h"
#include "ckptest/layout.h"
#include "formats/diffusers/pipeline.h"
#include "formats/gguf/gguf.h"
#include "formats/onnx/onnx.h"
#include "io/read_watch.h"
#include "io/store.h"
#include "models/config/config_files.h"
#include "models/config/quantisation_settings.h"
#include "models/schemes/layer.h"
#include "tensor/data.h"
#include "text/findings.h"
#include "text/first_lines.h"
#include "text/names.h"
#include "text/word_list.h"

namespace ckptest::detail {
namespace {

struct Agreement {
  std::string against;  // "config.json". If it is empty, `why_not` says why.
  std::string why_not = {};
  Audit audit = {};
};

Agreement NothingToAgreeWith(std::string why_not) { return {"", std::move(why_not)}; }

bool AnyNameHas(const Artifact& artifact, std::string_view texts) {
  const std::vector<std::string_view> words = WordsOf(texts);
  return std::ranges::any_of(artifact.tensor_names, [&](std::string_view name) {
    return std::ranges::any_of(words, [&](auto word) { return name.find(word) != name.npos; });
  });
}

// Whether a loader that is given the folder takes this file: "model.fp16.safetensors".
bool IsNamedAsTheModel(const Artifact& artifact) {
  const std::string name = artifact.path.filename().string();
  return IsFolder(artifact.path) ||
         IsAnyOf(name.substr(0, name.find_first_of(".-")), "model pytorch_model");
}

// " (bits = 4, group_size = 128)", or nothing.
std::string PackingKeysText(const Settings& settings) {
  std::vector<std::string> parts;
  for (const char* key : {"bits", "group_size", "weight_block_size"}) {
    if (const nlohmann::json* value = settings.Find(key))
      parts.push_back(Assignment({*value, key}));
  }
  return parts.empty() ? "" : Cat(" (", Join(parts, ", "), ")");
}

// The other rules pass over a setting that is no size, so it must not go unnoticed.
void RequireSizes(const ModelDescription& model, Audit& audit) {
  for (const std::string_view name :
       WordsOf("layers width heads kv_heads head_size ffn_width experts experts_used")) {
    const Stated* stated = model.Find(name);
    if (stated == nullptr || stated->basis != Basis::kWritten || model.Size(name) > 0) continue;
    const bool may_be_zero = !IsAnyOf(name, "layers width") &&
                             (name != "heads" || model.architecture.starts_with("mamba"));
    if (stated->value.is_array() || (may_be_zero && stated->value == 0)) continue;
    audit.Add(IsKnownFamily(model), Assignment(*stated) + ", which no model can have");
  }
}

// Dequantising tests the settings against every shape, and gives the weights their own again.
void DecodeSchemes(ConfiguredModel& model, Audit& audit) {
  const std::optional<Settings> settings =
      model.described.config ? QuantisationSettingsIn(ConfigFolderOf(model.artifact))
                             : std::nullopt;
  try {
    model.tensors = Dequantized(model.tensors);
  } catch (const IoError&) {
    throw;
  } catch (const ArtifactError& error) {
    model.is_decoded = false;
    const auto* misfit = dynamic_cast<const SchemeMisfit*>(&error);
    if (misfit != nullptr && settings) {
      return audit.faults.push_back(misfit->cause + PackingKeysText(*settings));
    }
    return audit.unchecked.push_back(Cat("the shapes (", CauseOf(error, Voice::kCommand), ")"));
  }
  if (!settings) return;
  const auto decoded = std::ranges::count_if(DataOf(model.tensors).entries, [](const auto& entry) {
    return DataOf(entry.Resolve()).decoded_from.has_value();
  });
  const std::string method = settings->Text("quant_method").value_or("");
  if (decoded > 0) {
    audit.checked.push_back(
        Cat("the ", NameText(method), " settings of ", Count(decoded, "weight")));
  } else if (IsAnyOf(method, "gptq awq")) {  // Other methods may quantise as they load.
    audit.faults.push_back(Cat("quant_method = ", Quoted(method), ", but no weight is quantised"));
  }
}

void AuditModel(ConfiguredModel model, Audit& audit) {
  RequireSizes(model.described, audit);
  DecodeSchemes(model, audit);
  const std::vector<Stack> stacks = FindStacks(model.tensors, model.is_decoded);
  const std::vector<Tower> towers = FindTowers(
      stacks, model.described, model.described.config ? std::optional(model.keys) : std::nullopt);
  for (const Tower& tower : towers) {
    AuditLayers(tower, audit);
    AuditWidths(tower, audit);
  }
  AuditEnds(model, towers, audit);

  std::vector<std::string> undescribed;
  for (const Stack& stack : stacks) {
    if (std::ranges::count(towers, &stack, &Tower::stack) == 0)
      undescribed.push_back(stack.prefix + '*');
  }
  if (!undescribed.empty()) audit.unchecked.push_back(NamesText(undescribed));
  if (!stacks.empty() || model.described.Size("layers") == 0) return;
  if (AnyNameHas(model.artifact, "0 1") || !IsKnownFamily(model.described)) {
    audit.unchecked.push_back("the layers, whose names are of no known kind");
  } else {
    audit.faults.push_back(Assignment(*model.described.Find("layers")) + ", but there is no layer");
  }
}

Agreement AuditGguf(const Artifact& artifact, const Checkpoint& whole) {
  const Settings keys(artifact.metadata(), artifact.path);
  ModelDescription described = DescribeGguf(keys, whole);
  if (described.Find("layers") == nullptr) {
    return NothingToAgreeWith("its keys give no block_count, so they describe no model");
  }
  Agreement agreement = {"its own keys"};
  AuditModel({artifact, whole, true, keys, std::move(described)}, agreement.audit);
  return agreement;
}

Agreement AuditLora(const Path& config, const Checkpoint& whole) {
  if (const auto method = ReadSettings(config).Text("peft_type"); method != "LORA") {
    return NothingToAgreeWith("it is an adapter, but not one of PEFT's LoRA");
  }
  Agreement agreement = {std::string(kAdapterConfigName)};
  AuditAdapter(whole, LoraSettings(config), agreement.audit);
  return agreement;
}

Agreement AuditFolder(const Artifact& artifact, const Checkpoint& view) {
  const Path folder = ConfigFolderOf(artifact);
  if (AnyNameHas(artifact, "exp_avg momentum_buffer")) {
    return NothingToAgreeWith("it holds an optimizer's state");
  }
  if (artifact.format == kPipelineFormat) {
    return NothingToAgreeWith("it is a pipeline, whose parts have a config each");
  }
  const std::string file =
      artifact.files.empty() ? "" : artifact.files[0]->path().filename().string();
  if (artifact.format == kOnnxFormat)
    return NothingToAgreeWith("an ONNX export need not keep every weight");
  if (!IsAbsent(folder / kAdapterConfigName) &&
      (file.starts_with("adapter_model") || AnyNameHas(artifact, "lora_"))) {
    return AuditLora(folder / kAdapterConfigName, WholeFilesOf(view));
  }
  if (IsAbsent(folder / "config.json"))
    return NothingToAgreeWith("there is no config.json beside it");
  if (!IsNamedAsTheModel(artifact) &&
      !(AnyNameHas(artifact, "embed_tokens wte. word_embeddings") && AnyNameHas(artifact, ".0."))) {
    return NothingToAgreeWith("it is not the model that config.json describes");
  }
  const Settings config = ReadSettings(folder / "config.json");
  Agreement agreement = {"config.json"};
  AuditModel({artifact, WholeFilesOf(view), true, config, DescribeConfig(config)}, agreement.audit);
  return agreement;
}

Agreement FindAgreement(const Checkpoint& view) {
  const auto& artifacts = DataOf(view).artifacts;
  if (artifacts.empty()) return NothingToAgreeWith("it was not opened from a file");
  const Artifact& artifact = *artifacts[0];
  if (!artifact.part_of.empty()) return NothingToAgreeWith("the file is " + artifact.part_of);
  Agreement agreement = WatchingReads([&] {
    return artifact.format == kGgufFormat ? AuditGguf(artifact, WholeFilesOf(view))
                                          : AuditFolder(artifact, view);
  });
  if (agreement.against.empty() || !agreement.audit.faults.empty() ||
      !agreement.audit.checked.empty()) {
    return agreement;
  }
  return NothingToAgreeWith(Cat("no setting in ", agreement.against, " is known to describe ",
                                agreement.audit.unchecked.empty()
                                    ? "these tensors"
                                    : Join(agreement.audit.unchecked, " or ")));
}

Verdict VerdictOnAgreement(const Agreement& agreement) {
  constexpr std::size_t kMostFaults = 12;
  const Audit& audit = agreement.audit;
  if (audit.faults.empty()) {
    std::string text = Cat("fits ", agreement.against, "; checked: ", Join(audit.checked, ", "));
    if (!audit.unchecked.empty()) text += "; not checked: " + Join(audit.unchecked, ", ");
    if (!audit.doubts.empty()) {
      text += Line("not judged, since this architecture may be built so:") +
              FirstLines(audit.doubts, 3, 2);
    }
    return Holds(Which(std::move(text)));
  }
  return Violated(
      Which(Cat("does not fit ", agreement.against, FirstLines(audit.faults, kMostFaults))));
}

class AgreementInspection final : public Inspection {
 public:
  explicit AgreementInspection(Checkpoint checkpoint) : checkpoint_(std::move(checkpoint)) {
    RequireTensors(checkpoint_, "AgreesWithItsConfig");
  }

  void Plan(const PassEntry&, Jobs&) override {}

  Verdict Conclude() override {
    const Agreement agreement = FindAgreement(checkpoint_);
    if (!agreement.against.empty()) return VerdictOnAgreement(agreement);
    throw NothingToAgree(agreement.why_not);
  }

 private:
  Checkpoint checkpoint_;
};

}  // namespace

NothingToAgree::NothingToAgree(std::string why)
    : UsageError("AgreesWithItsConfig has nothing to hold the tensors against: " + why),
      reason(std::move(why)) {}

Check AgreementCheck() {
  return {"AgreesWithItsConfig", "agrees with its configuration",
          "does not agree with its configuration", Starting<AgreementInspection>()};
}

}  // namespace ckptest::detail
