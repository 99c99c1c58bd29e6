#include "checks/fidelity/settings.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "checks/fidelity/settings_ledger.h"
#include "checks/fidelity/settings_tokenizer.h"
#include "checks/fidelity/ties.h"
#include "formats/diffusers/pipeline.h"
#include "formats/gguf/gguf.h"
#include "io/read_watch.h"
#include "models/config/config_files.h"
#include "models/config/description.h"
#include "models/config/rope_tables.h"
#include "tensor/data.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// A GGUF holds a number as F32, and the converter computes a table in it.
constexpr double kSettingRounding = 1e-6;
constexpr double kRopeTableRounding = 2e-4;

struct SettingsSide {
  std::optional<ModelDescription> model;
  TokenizerSide tokens;
};

Checkpoint HolderOfRopeTables(const Checkpoint& view, const Artifact& artifact) {
  const auto is_left_out = [&](std::string_view table) {
    const std::string name = Cat(table, ".weight");
    return !view.contains(name) && std::ranges::binary_search(artifact.tensor_names, name);
  };
  const bool needs_file =
      !view.contains("token_embd.weight") && std::ranges::any_of(kRopeTableNames, is_left_out);
  return needs_file ? WholeFilesOf(view) : view;
}

std::optional<SettingsSide> ReadSettingsSide(const Checkpoint& checkpoint) {
  const auto& artifacts = DataOf(checkpoint).artifacts;
  if (artifacts.empty()) return std::nullopt;
  const Artifact& artifact = *artifacts[0];
  SettingsSide side;
  if (artifact.format == kGgufFormat) {
    const Settings keys(artifact.metadata(), artifact.path);
    side.model = DescribeGguf(keys, HolderOfRopeTables(checkpoint, artifact));
    side.tokens = {DescribeGgufTokenizer(keys), true};
    return side;
  }
  const Path folder = ModelFolderOf(artifact);
  side.tokens.tokenizer = DescribeTokenizerIn(folder);
  if (const std::optional<Settings> config = ReadSettingsIfThere(folder / "config.json")) {
    side.model = DescribeConfig(*config);
    side.tokens.vocab_size = side.model->config->Integer("vocab_size").value_or(0);
  }
  return side.model || side.tokens.tokenizer.is_there ? std::optional(std::move(side))
                                                      : std::nullopt;
}

bool AreSameValue(const nlohmann::json& ours, const nlohmann::json& theirs, double rounding) {
  if (!ours.is_number() || !theirs.is_number()) return ours == theirs;
  if (ours.is_number_integer() && theirs.is_number_integer()) return ours == theirs;
  return std::abs(ours.get<double>() - theirs.get<double>()) <=
         rounding * std::abs(theirs.get<double>());
}

bool IsRopeTable(std::string_view name) { return std::ranges::count(kRopeTableNames, name) > 0; }

std::string StatedText(const Stated& stated) {
  if (!stated.value.is_array()) return stated.Text();
  return Cat(Count(std::ssize(stated.value), "value"), " (", NameText(stated.key), ')');
}

void CompareStated(std::string_view name, const Stated& ours, const Stated& theirs,
                   SettingsLedger& ledger) {
  const auto differs = [&](const std::string& our_text, const std::string& their_text) {
    ledger.Differs(name, {ours.key, theirs.key}, our_text, their_text);
  };
  if (ours.value.is_array() && theirs.value.is_array() &&
      ours.value.size() == theirs.value.size()) {
    const double rounding = IsRopeTable(name) ? kRopeTableRounding : kSettingRounding;
    for (std::size_t i = 0; i < ours.value.size(); ++i) {
      if (AreSameValue(ours.value[i], theirs.value[i], rounding)) continue;
      return differs(Cat("value ", i, " is ", Stated{ours.value[i], ours.key}.Text()),
                     Stated{theirs.value[i], theirs.key}.Text());
    }
    return ledger.Same(name);
  }
  if (AreSameValue(ours.value, theirs.value, kSettingRounding)) return ledger.Same(name);
  if (ours.basis == Basis::kGuessed || theirs.basis == Basis::kGuessed) {
    return ledger.NotCompared(name);
  }
  differs(StatedText(ours), StatedText(theirs));
}

void ReportLacking(std::string_view name, const std::string& key, const Stated& theirs,
                   SettingsLedger& ledger) {
  ledger.Differs(name, {key, theirs.key}, Cat("none (", NameText(key), " is absent)"),
                 StatedText(theirs));
}

class ModelComparer {
 public:
  ModelComparer(const ModelDescription& subject, const ModelDescription& source,
                SettingsLedger& ledger)
      : stated_by_source_(source),
        is_mixed_(subject.config.has_value() != source.config.has_value()),
        subject_(is_mixed_ && subject.config ? AsConverted(subject, source) : subject),
        source_(is_mixed_ && source.config ? AsConverted(source, subject) : source),
        ledger_(ledger) {}

  void Compare() {
    for (const SettingRow& row : SettingRows()) CompareRow(row);
    if (subject_.config) return;
    for (const auto& [name, theirs] : source_.other_keys) {
      if (const auto ours = subject_.other_keys.find(name); ours != subject_.other_keys.end()) {
        CompareStated(name, ours->second, theirs, ledger_);
      } else {
        ReportLacking(name, theirs.key, theirs, ledger_);
      }
    }
  }

 private:
  void CompareRow(const SettingRow& row) {
    const Stated* ours = subject_.Find(row.name);
    const Stated* theirs = source_.Find(row.name);
    if (ours != nullptr && theirs != nullptr) {
      if (ours->basis != Basis::kWritten && theirs->basis != Basis::kWritten &&
          FollowsFromOtherHeads(row.name)) {
        return;
      }
      // A config has other keys for the layers whose sizes differ.
      const bool is_by_layer = is_mixed_ && ours->value.is_array() != theirs->value.is_array();
      return is_by_layer ? ledger_.NotCompared(row.name)
                         : CompareStated(row.name, *ours, *theirs, ledger_);
    }
    if (theirs != nullptr && MustHave(row, *theirs)) {
      return ReportLacking(row.name, KeyOf(row), *theirs, ledger_);
    }
    if (ours != nullptr && IsRopeTable(row.name) && KnowsItsTables(source_)) {
      return ledger_.Differs(row.name, {ours->key}, StatedText(*ours), "no such scaling");
    }
    if (row.name.starts_with("rope_") && source_.Find("rope_freqs") != nullptr) return;
    const Stated* stated = stated_by_source_.Find(row.name);
    if (stated != nullptr && stated->basis == Basis::kWritten && stated->value != 0) {
      ledger_.NotCompared(row.name);
    }
  }

  // Saying that the heads differ is enough.
  bool FollowsFromOtherHeads(std::string_view name) const {
    return (name == "kv_heads" || name.ends_with("_size") || name == "rope_dimensions") &&
           (subject_.Size("heads") != source_.Size("heads") ||
            subject_.Size("width") != source_.Size("width"));
  }

  static bool KnowsItsTables(const ModelDescription& model) {
    const Stated* scaling = model.Find("rope_scaling");
    return !model.config || (scaling != nullptr && scaling->basis != Basis::kGuessed);
  }

  // Whether it is a difference that the subject lacks it. A config may rely on a default.
  bool MustHave(const SettingRow& row, const Stated& theirs) const {
    if (IsRopeTable(row.name)) return KnowsItsTables(subject_);
    return !subject_.config && theirs.basis == Basis::kWritten && theirs.value != 0 &&
           (!is_mixed_ || (row.is_always_converted && IsKnownFamily(subject_)));
  }

  std::string KeyOf(const SettingRow& row) const {
    if (subject_.config) return "rope_scaling";
    if (IsRopeTable(row.name)) return Cat(row.name, ".weight");
    if (row.gguf_keys.empty()) return Cat(subject_.architecture, ".attention.key_length_swa");
    // Of the two epsilons, the first is the usual one. Of other keys, it is the last.
    const std::string_view keys = row.gguf_keys;
    return Cat(
        subject_.architecture, '.',
        row.name == "epsilon" ? keys.substr(0, keys.find(' ')) : keys.substr(keys.rfind(' ') + 1));
  }

  const ModelDescription& stated_by_source_;
  bool is_mixed_;  // One is a GGUF, and the other a config.
  ModelDescription subject_;
  ModelDescription source_;
  SettingsLedger& ledger_;
};

}  // namespace

SettingsComparison CompareSettings(const Checkpoint& subject, const Checkpoint& source,
                                   const std::vector<std::string>& ignore_globs,
                                   const std::string& other) {
  return WatchingReads([&] {
    SettingsLedger ledger(ignore_globs, other);
    const std::optional<SettingsSide> theirs = ReadSettingsSide(source);
    const std::optional<SettingsSide> ours = theirs ? ReadSettingsSide(subject) : std::nullopt;
    if (ours && ours->model && theirs->model) {
      ModelComparer(*ours->model, *theirs->model, ledger).Compare();
      if (ours->model->config && theirs->model->config) {
        CompareTies(subject, *ours->model->config, source, *theirs->model->config, ledger);
      }
    } else if (const auto& artifacts = DataOf(source).artifacts;
               !artifacts.empty() && artifacts[0]->format == kPipelineFormat) {
      ledger.NotCompared("settings (each part of a pipeline has its own)");
    } else {
      ledger.NotCompared(Cat("settings (", theirs && theirs->model ? "it" : other, " has none)"));
    }
    if (ours) CompareTokenizers(ours->tokens, theirs->tokens, ledger);
    return std::move(ledger).Finish();
  });
}

}  // namespace ckptest::detail
