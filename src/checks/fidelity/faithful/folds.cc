#include "checks/fidelity/faithful/folds.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "checks/fidelity/faithful/factors.h"
#include "checks/fidelity/float_rounding.h"
#include "dtypes/dtype_table.h"
#include "models/config/config_files.h"
#include "models/config/description.h"
#include "models/layouts/gguf_layout.h"
#include "models/token_tables.h"
#include "tensor/data.h"
#include "text/text.h"
#include "text/word_list.h"

namespace ckptest::detail {
namespace {

// AWQ also clips the columns that it has made largest, by up to this many times the bound.
constexpr double kClippingOfBound = 3;
// Two roundings of the products, and one of the quotient, in units of the largest error of one.
constexpr double kRoundingsOfFold = 1.2;

constexpr double kChanceOfColumn = 8;  // Standard deviations of its measured factor.
constexpr double kFarOutOfBounds = 4;  // Then no one column is to blame.

constexpr std::string_view kFamiliesThatAddOne =
    "gemma gemma2 gemma3 gemma3_text qwen3_next qwen3_5_text qwen3_5_moe_text";

using Endings = std::initializer_list<std::string_view>;

std::string_view LastWordOf(std::string_view module) {
  return module.substr(module.rfind('.') + 1);
}

double RoundoffOf(const Tensor& tensor) {
  const std::optional<DType> stored = FindDType(tensor.encoding());
  return stored && Info(*stored).kind == DTypeKind::kFloat ? UnitRoundoff(*stored) : 0;
}

std::vector<double> AllValuesOf(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  tensor.Read(0, values);
  return values;
}

std::vector<double> Reciprocals(std::vector<double> factors) {
  for (double& factor : factors) factor = 1 / factor;
  return factors;
}

bool ArePositive(const std::vector<double>& factors) {
  return std::ranges::all_of(factors, [](double x) { return x > 1e-9 && x < 1e9; });
}

class LayerFolds {
 public:
  LayerFolds(std::vector<AssessedPair>& layer, const FoldRules& rules, double slack, double sample)
      : rules_(rules), slack_(slack), sample_(sample) {
    for (AssessedPair& each : layer) {
      const DTypeKind kind = Info(each.pair.subject.dtype()).kind;
      if (each.pair.subject.size() == 0 ||
          (kind != DTypeKind::kFloat && kind != DTypeKind::kQuantised))
        continue;
      const std::string& name = each.pair.name;
      members_.emplace(name.substr(LayerOfName(name).size()), Member{&each});
    }
  }

  int Run() {
    // Where a norm follows the FFN, the one that follows the attention does not feed it.
    const bool has_norms_after = members_.contains("post_feedforward_layernorm.weight");
    const bool is_parallel = !members_.contains("post_attention_layernorm.weight");
    for (const auto& [name, member] : members_) {
      if (!name.ends_with(".weight")) continue;
      const std::string_view module = ModuleOfTensor(name);
      const std::string_view word = LastWordOf(module);
      if (EndsInOneOf(word, {"input_layernorm", "self_attn_layer_norm"})) {
        TryNorm(module, ReadersIn(kAttentionInputs, is_parallel ? kFfnInputs : Endings()));
      } else if (word ==
                     (has_norms_after ? "pre_feedforward_layernorm" : "post_attention_layernorm") ||
                 word == "final_layer_norm") {
        TryNorm(module, ReadersIn(kFfnInputs, {"fc1"}));
      } else if (word == "q_a_layernorm") {
        TryNorm(module, ReadersIn({"q_b_proj"}, {}));
      } else if (word == "kv_a_layernorm") {
        TryNorm(module, ReadersIn({"kv_b_proj"}, {}));
      }
    }
    for (const auto& [name, member] : members_) {
      if (!name.ends_with(".weight")) continue;
      const std::string_view module = ModuleOfTensor(name);
      for (const auto& [feeder, reader] : kRowFolds) {
        if (LastWordOf(module) != feeder) continue;
        TryRows(module, Cat(module.substr(0, module.size() - feeder.size()), reader, ".weight"));
      }
    }
    for (auto& [name, member] : members_) AssessAgain(member);
    return folds_;
  }

 private:
  struct Member {
    AssessedPair* assessed;
    double rescaled = 0;      // As in Leeway. 0 until its source is multiplied.
    std::string feeder = {};  // What its columns' factors were found in.

    Counterpart& pair() const { return assessed->pair; }
    bool holds() const { return assessed->assessment.holds(); }
    void Multiply(const std::vector<double>& factors, Along along, double error) {
      pair().source = Multiplied(pair().source, factors, along);
      rescaled = std::hypot(rescaled, error);
    }
  };

  static inline const Endings kAttentionInputs = {
      "q_proj",          "k_proj",      "v_proj",    "qkv_proj",  "q_a_proj",  "kv_a_proj_with_mqa",
      "query_key_value", "in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b", "in_proj_qkvz",
      "in_proj_ba"};
  static inline const Endings kFfnInputs = {
      "gate_proj", "up_proj", "gate_up_proj",       "w1",   "w3",
      "gate",      "router",  "shared_expert_gate", "c_fc", "dense_h_to_4h"};
  // In a fused matrix, the rows that feed the next one are the last.
  static constexpr std::pair<std::string_view, std::string_view> kRowFolds[] = {
      {"v_proj", "o_proj"},     {"v_proj", "out_proj"},        {"qkv_proj", "o_proj"}, {"w3", "w2"},
      {"up_proj", "down_proj"}, {"gate_up_proj", "down_proj"}, {"fc1", "fc2"}};

  MeasuredFactors Measure(const Member& member, Along along) const {
    return MeasureFactors(member.pair().subject, member.pair().source, along, sample_);
  }

  Member* Find(const std::string& name) {
    const auto found = members_.find(name);
    return found == members_.end() ? nullptr : &found->second;
  }

  std::vector<Member*> ReadersIn(Endings some, Endings more) {
    std::vector<Member*> readers;
    for (auto& [name, member] : members_) {
      const std::string_view module = name.ends_with(".weight") ? ModuleOfTensor(name) : name;
      if (member.pair().subject.shape().size() >= 2 &&
          (EndsInOneOf(module, some) || EndsInOneOf(module, more))) {
        readers.push_back(&member);
      }
    }
    return readers;
  }

  // The norm gives the factors exactly. The readers must then show them.
  void TryNorm(std::string_view module, const std::vector<Member*>& readers) {
    Member& norm = *Find(Cat(module, ".weight"));
    const Counterpart& pair = norm.pair();
    const auto is_as_wide = [&](const Member* reader) {
      return Shape{reader->pair().subject.shape().back()} == pair.subject.shape();
    };
    if (norm.holds() || readers.empty() || !std::ranges::all_of(readers, is_as_wide)) return;
    const MeasuredFactors shown = Measure(*readers[0], Along::kColumns);
    const std::vector<double> divided = AllValuesOf(pair.subject);
    const std::vector<double> original = AllValuesOf(pair.source);
    const double error =
        kRoundingsOfFold * std::max(RoundoffOf(pair.subject), RoundoffOf(pair.source));
    for (const double offset : rules_.norm_offsets) {
      std::vector<double> factors = shown.factors;
      for (std::size_t i = 0; i < factors.size(); ++i) {
        const bool is_off = original[i] + offset == 0 && divided[i] + offset == 0;
        factors[i] = is_off ? std::abs(factors[i]) : (original[i] + offset) / (divided[i] + offset);
      }
      if (!ArePositive(factors) || !shown.Follow(factors)) continue;
      if (Member* bias = Find(Cat(module, ".bias")); bias && is_as_wide(bias)) {
        bias->Multiply(Reciprocals(factors), Along::kRows, error);
      }
      for (Member* reader : readers) MultiplyReader(*reader, factors, error, pair.name);
      norm.assessed->assessment = {};
      ++folds_;
      return;
    }
  }

  // Both matrices are noisy, but a row has enough values to give its factor closely.
  void TryRows(std::string_view module, const std::string& reader_name) {
    Member& feeder = *Find(Cat(module, ".weight"));
    Member* reader = Find(reader_name);
    if (reader == nullptr || (feeder.holds() && reader->holds())) return;
    const Shape feeds = feeder.pair().subject.shape();
    const Shape reads = reader->pair().subject.shape();
    if (feeds.size() != 2 || reads.size() != 2) return;
    const std::int64_t rows = std::min(feeds[0], reads[1]);
    // Several heads may share a value head, and then its factors too.
    const std::int64_t head = rows == reads[1] ? rows : rules_.head_size;
    if (head == 0 || rows % head != 0 || reads[1] % rows != 0) return;
    std::vector<double> divisors = Measure(feeder, Along::kRows).factors;
    std::fill(divisors.begin(), divisors.end() - rows, 1);
    std::vector<double> factors(reads[1]);
    for (std::int64_t i = 0; i < reads[1]; ++i) {
      factors[i] = 1 / divisors[feeds[0] - rows + i / head / (reads[1] / rows) * head + i % head];
    }
    if (!ArePositive(factors) || !Measure(*reader, Along::kColumns).Follow(factors)) return;

    const double roundoff = kRoundingsOfFold * std::max(RoundoffOf(feeder.pair().subject),
                                                        RoundoffOf(feeder.pair().source));
    feeder.Multiply(divisors, Along::kRows, roundoff);
    const double noise = feeder.assessed->assessment.deviation.bound;
    if (Member* bias = Find(Cat(module, ".bias"));
        bias && bias->pair().subject.shape() == Shape{feeds[0]}) {
      bias->Multiply(divisors, Along::kRows, roundoff + noise / 2);
    }
    MultiplyReader(*reader, factors, roundoff + noise / std::sqrt(feeds[1]), feeder.pair().name);
    ++folds_;
  }

  static void MultiplyReader(Member& reader, const std::vector<double>& factors, double error,
                             const std::string& feeder) {
    reader.Multiply(factors, Along::kColumns, error);
    reader.feeder = feeder;
  }

  // One wrong factor is lost in the error of a whole matrix, so each column is looked at too.
  void AssessAgain(Member& member) const {
    if (member.rescaled == 0) return;
    Assessment& assessment = member.assessed->assessment;
    assessment = Assess(member.pair(), {slack_, member.rescaled}, sample_);
    if (member.feeder.empty() || !(assessment.deviation.excess() < kFarOutOfBounds)) return;
    const MeasuredFactors left = Measure(member, Along::kColumns);
    const double bound = assessment.deviation.bound;
    const double noise_of_column = bound * bound *
                                   std::reduce(left.weights.begin(), left.weights.end()) /
                                   static_cast<double>(left.weights.size());
    const double by_chance =
        kChanceOfColumn * kChanceOfColumn / static_cast<double>(left.values_each);
    for (std::size_t i = 0; i < left.factors.size(); ++i) {
      const double off = std::abs(left.factors[i] - 1);
      // Clipping and rounding to zero make a column smaller. Nothing makes it larger.
      const bool has_grown = left.factors[i] > 1;
      if (off <= (has_grown ? 1 : kClippingOfBound) * bound ||
          off * off * left.weights[i] <=
              (has_grown ? by_chance : std::max(2.0, by_chance)) * noise_of_column)
        continue;
      assessment.offence = Cat("column ", i, " is scaled by ", FigureBeside(left.factors[i], 1),
                               " more than ", NameText(member.feeder), " makes up for");
      assessment.severity = off;
      assessment.is_only_noisy = false;
      return;
    }
  }

  const FoldRules& rules_;
  double slack_;
  double sample_;
  std::map<std::string, Member> members_;  // By their names within the layer.
  int folds_ = 0;
};

}  // namespace

std::string_view LayerOfName(std::string_view name) {
  for (std::size_t at = 0, end = 0; (end = name.find('.', at)) != name.npos; at = end + 1) {
    if (end > at && name.find_first_not_of("0123456789", at) == end) return name.substr(0, end + 1);
  }
  return {};
}

FoldRules FoldRulesOf(const Checkpoint& subject, const Checkpoint& source) {
  FoldRules rules;
  for (const Checkpoint* side : {&subject, &source}) {
    const std::optional<Settings> config = ConfigBeside(*side);
    if (!config) continue;
    const ModelDescription model = DescribeConfig(*config);
    rules.head_size = model.Size("head_size");
    if (IsKnownFamily(model))
      rules.norm_offsets = {IsAnyOf(model.architecture, kFamiliesThatAddOne) ? 1.0 : 0.0};
  }
  // The converter has added the 1 already.
  if (IsGguf(subject) && rules.norm_offsets.size() == 1) rules.norm_offsets = {0};
  return rules;
}

int SeeThroughFolds(std::vector<AssessedPair>& layer, const FoldRules& rules, double slack,
                    double sample) {
  return LayerFolds(layer, rules, slack, sample).Run();
}

}  // namespace ckptest::detail
