#include "checks/fidelity/ties.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "models/config/config_files.h"
#include "models/token_tables.h"
#include "tensor/data.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr const char* kTieKey = "tie_word_embeddings";

// transformers 5 says true for every T5, and keeps the old meaning under another key.
std::optional<bool> StatedTie(const Settings& config) {
  return config.Flag("scale_decoder_outputs") == false ? false : config.Flag(kTieKey);
}

// A quantised head has other endings than ".weight".
bool StoresHead(const Checkpoint& model) {
  return std::ranges::any_of(DataOf(model).artifacts[0]->tensor_names, [](const std::string& name) {
    return !name.ends_with(".bias") && IsOutputHead(Cat(ModuleOfTensor(name), ".weight"));
  });
}

bool HasHeadOfItsOwn(const Checkpoint& model) {
  const std::vector<std::string> names = model.names();
  const auto embedding = std::ranges::find_if(names, IsTokenEmbedding);
  const auto head = std::ranges::find_if(
      names, [](const std::string& name) { return IsOutputHead(name) && IsTokenTable(name); });
  return embedding != names.end() && head != names.end() &&
         !LooksLikeCopy(model.at(*head), model.at(*embedding));
}

}  // namespace

bool LooksLikeCopy(const Tensor& head, const Tensor& embedding) {
  constexpr std::int64_t kSamples = 4;
  constexpr std::int64_t kValuesEach = 1024;
  constexpr double kQuantisedDistance = 0.6;  // Unrelated values are 1.4 apart.
  if (head.shape() != embedding.shape()) return false;
  std::vector<double> ours(std::min(head.size(), kValuesEach));
  std::vector<double> theirs(ours.size());
  double error = 0;
  double norm = 0;
  for (std::int64_t sample = 0; sample < kSamples; ++sample) {
    const std::int64_t first = (head.size() - std::ssize(ours)) / (kSamples - 1) * sample;
    head.Read(first, ours);
    embedding.Read(first, theirs);
    for (std::size_t i = 0; i < ours.size(); ++i) {
      error += std::pow(ours[i] - theirs[i], 2);
      norm += std::pow(theirs[i], 2);
    }
  }
  const bool is_same_encoding = head.encoding() == embedding.encoding();
  return !(error > (is_same_encoding ? 0 : norm * std::pow(kQuantisedDistance, 2)));
}

void CompareTies(const Checkpoint& subject, const Settings& ours, const Checkpoint& source,
                 const Settings& theirs, SettingsLedger& ledger) {
  const std::optional<bool> is_tied = StatedTie(ours);
  const bool source_is_tied = StatedTie(theirs) == true;
  if (is_tied == true && !source_is_tied && HasHeadOfItsOwn(source)) {
    ledger.Differs("tie", {kTieKey}, Cat("true (", kTieKey, ")"), "a head of its own");
  } else if (is_tied == false && !StoresHead(subject) && (source_is_tied || StoresHead(source))) {
    ledger.Differs("tie", {kTieKey}, Cat("false (", kTieKey, ") with no head stored"),
                   source_is_tied ? "a tied head" : "a head");
  }
}

}  // namespace ckptest::detail
