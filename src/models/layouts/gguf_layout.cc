#include "models/layouts/gguf_layout.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ckptest/layout.h"
#include "dtypes/type_text.h"
#include "formats/gguf/gguf.h"
#include "models/layouts/architectures.h"
#include "models/layouts/layout_advice.h"
#include "models/layouts/matching.h"
#include "models/schemes/layer.h"
#include "tensor/data.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kMaxExperts = 1 << 16;  // An empty tensor may claim any number.
constexpr std::string_view kCompanionLeaves[] = {"scale", "input_scale", "k_scale", "v_scale"};

using NamedTensors = std::vector<NamedTensor>;

const Architecture& ArchitectureOf(const HeaderKeys& keys) {
  if (keys.HasWholeKey("prism.hadamard.version")) {
    ThrowArtifactError(
        keys.path(), "its weights were rotated by a Hadamard matrix, which cannot be undone here");
  }
  if (const Architecture* known = FindArchitecture(keys.architecture())) return *known;
  std::vector<std::string> names;
  for (const Architecture& architecture : Architectures()) names.emplace_back(architecture.name);
  ThrowArtifactError(keys.path(), [&](Voice voice) {
    return Cat(keys.architecture().empty()
                   ? "the metadata has no general.architecture"
                   : "unsupported architecture " + Quoted(keys.architecture()),
               "; ", LayoutViewName(voice), " knows ", Join(names, ", "));
  });
}

// tensor "a" is F32[2] and tensor "b" is F32[3]
std::string StoredText(const NamedTensors& stored) {
  std::vector<std::string> parts;
  for (const auto& [name, tensor] : stored) {
    parts.push_back(Cat("tensor ", Quoted(name), " is ", TypeText(tensor.dtype(), tensor.shape())));
  }
  return Join(parts, " and ");
}

Conversion Undo(const Rule& rule, const HeaderKeys& keys, NamedTensors stored) {
  Tensors parts;
  for (const NamedTensor& each : stored) parts.push_back(each.tensor);
  Workpiece work(keys, StoredText(stored), std::move(parts));
  for (const Step& step : rule.steps) {
    work.Focus(0);
    step.undo(work);
  }
  NamedTensors restored;
  for (std::size_t i = 0; i < rule.targets.size(); ++i) {
    restored.push_back({rule.targets[i], work.parts().at(i)});
  }
  return {std::move(stored), std::move(restored), work.Inverse()};
}

// An adapter's header may lack the head counts. Its other factors are still worth having.
Conversion UndoOrMarkUnreadable(const Rule& rule, const HeaderKeys& keys, NamedTensors stored) {
  try {
    return Undo(rule, keys, stored);
  } catch (const ArtifactError& error) {
    if (!keys.is_adapter() || rule.targets.size() != 1) throw;
    TensorData data =
        DeriveFrom(stored[0].tensor, stored[0].tensor.dtype(), stored[0].tensor.shape());
    data.unsupported = MessageOf(error, Voice::kCpp);
    stored[0].tensor = MakeTensor(std::move(data));
    return {stored, NamedTensors{{rule.targets[0], stored[0].tensor}}};
  }
}

// Scales follow a weight that stays one module's, in its own type. Any other takes them up, since
// Dequantized could not find them afterwards.
std::vector<Conversion> UndoWithScales(const Rule& rule, const HeaderKeys& keys,
                                       NamedTensors stored, const NamedTensors& companions) {
  std::vector<Conversion> conversions = {UndoOrMarkUnreadable(rule, keys, stored)};
  if (companions.empty()) return conversions;
  const auto can_be_followed = [&](const NamedTensor& target) {
    return LeafOf(target.name) == "weight" && target.tensor.dtype() == stored[0].tensor.dtype();
  };
  if (stored.size() == 1 && std::ranges::all_of(conversions[0].restored, can_be_followed)) {
    for (const NamedTensor& companion : companions) {
      NamedTensors copies;
      for (const std::string& target : rule.targets) {
        copies.push_back({Cat(StemOf(target), LeafOf(companion.name)), companion.tensor});
      }
      conversions.push_back({NamedTensors{companion}, std::move(copies)});
    }
    return conversions;
  }
  std::map<std::string, Tensor> together;
  for (const NamedTensors* each : {&std::as_const(stored), &companions}) {
    for (const auto& [name, tensor] : *each) together.emplace(name, tensor);
  }
  const Checkpoint scaled = Dequantized(Checkpoint(std::move(together)));
  for (NamedTensor& source : stored) source.tensor = scaled.at(source.name);
  conversions[0] = Undo(rule, keys, std::move(stored));
  for (const NamedTensor& companion : companions) {
    if (scaled.contains(companion.name)) conversions.push_back({{companion}, {companion}});
  }
  return conversions;
}

// A scale that is one for the whole stack serves each expert.
NamedTensors OneExpertOf(NamedTensors stacks, std::int64_t expert, std::int64_t experts) {
  for (auto& [name, stack] : stacks) {
    Shape shape = stack.shape();
    if (shape.empty() || shape[0] != experts) continue;
    if (shape.size() > 1) shape.erase(shape.begin());
    stack = stack.Slice(0, expert, expert + 1);
    if (stack.shape().size() > 1) stack = stack.Reshaped(shape);
  }
  return stacks;
}

}  // namespace

GgufLayout::GgufLayout(Checkpoint gguf) : gguf_(std::move(gguf)) {
  const CheckpointData& data = DataOf(gguf_);
  const HeaderKeys header(data.artifacts.at(0));
  const Architecture& architecture = ArchitectureOf(header);
  matches_.resize(data.entries.size());
  is_taken_.resize(data.entries.size());
  const auto take = [&](const std::string& name) {
    is_taken_[data.Find(name) - data.entries.data()] = true;
  };
  const auto is_there = [&](const std::string& name) { return gguf_.contains(name); };
  std::optional<std::string> layer;  // A layer's tensors are neighbours.
  Layout layout;
  for (std::size_t index = 0; index < data.entries.size(); ++index) {
    const std::string& name = data.entries[index].name;
    const HeaderKeys keys = header.Of(name);
    if (std::exchange(layer, keys.layer_prefix()) != keys.layer_prefix()) {
      layout = architecture.layout(keys);
    }
    std::optional<Rule> rule = RuleFor(name, layout, keys);
    if (!rule || rule->sources[0] != name || !std::ranges::all_of(rule->sources, is_there))
      continue;
    Match& match = matches_[index].emplace(Match{keys, *std::move(rule), {}});
    for (const std::string& source : match.rule.sources) {
      if (source != name) take(source);
      if (LeafOf(source) != "weight" || match.rule.targets.empty()) continue;
      for (const std::string_view leaf : kCompanionLeaves) {
        const std::string companion = Cat(StemOf(source), leaf);
        if (!is_there(companion) || RuleFor(companion, layout, keys)) continue;
        take(match.companions.emplace_back(companion));
      }
    }
  }
}

std::vector<Conversion> GgufLayout::At(std::size_t index) const {
  const auto named = [&](const std::vector<std::string>& names) {
    NamedTensors tensors;
    for (const std::string& name : names) tensors.push_back({name, gguf_.at(name)});
    return tensors;
  };
  const std::optional<Match>& match = matches_[index];
  if (is_taken_[index]) return {};
  if (!match) {
    const NamedTensors stranger = named({DataOf(gguf_).entries[index].name});
    return {Conversion{stranger, stranger}};
  }
  const NamedTensors stored = named(match->rule.sources);
  const NamedTensors companions = named(match->companions);
  if (match->rule.targets.empty() || match->rule.targets[0].find('@') == std::string::npos) {
    return UndoWithScales(match->rule, match->keys, stored, companions);
  }

  const Shape shape = stored[0].tensor.shape();
  const std::size_t rank = LeafOf(stored[0].name) == "bias" ? 2 : 3;
  if (shape.size() != rank || shape[0] == 0 || shape[0] > kMaxExperts) {
    ThrowArtifactError(match->keys.path(), StoredText(stored) + ", not a stack of experts");
  }
  std::vector<Conversion> conversions;
  for (std::int64_t expert = 0; expert < shape[0]; ++expert) {
    Rule rule = match->rule;
    for (std::string& target : rule.targets) target.replace(target.find('@'), 1, Cat(expert));
    std::ranges::move(UndoWithScales(rule, match->keys, OneExpertOf(stored, expert, shape[0]),
                                     OneExpertOf(companions, expert, shape[0])),
                      std::back_inserter(conversions));
  }
  return conversions;
}

bool GgufLayout::IsMadeOnDemand(std::size_t index) const {
  const CheckpointData& data = DataOf(gguf_);
  const std::optional<Match>& match = matches_[index];
  const auto is_made = [&](const std::string& name) { return data.Find(name)->make != nullptr; };
  if (!match) return data.entries[index].make != nullptr;
  return std::ranges::any_of(match->rule.sources, is_made) ||
         std::ranges::any_of(match->companions, is_made);
}

std::optional<Checkpoint> GgufLayout::ComputedTables() const {
  std::vector<CheckpointEntry> tables;
  for (std::size_t index = 0; index < matches_.size(); ++index) {
    const std::optional<Match>& match = matches_[index];
    if (match && match->rule.targets.empty()) tables.push_back(DataOf(gguf_).entries[index]);
  }
  if (tables.empty()) return std::nullopt;
  return MakeCheckpoint({std::move(tables), DataOf(gguf_).artifacts});
}

bool GgufLayout::knows_a_weight() const {
  return std::ranges::any_of(matches_, [](const std::optional<Match>& match) {
    return match && !match->rule.targets.empty();
  });
}

bool IsGguf(const Checkpoint& checkpoint) {
  const CheckpointData& data = DataOf(checkpoint);
  return !data.artifacts.empty() && data.artifacts[0]->format == kGgufFormat;
}

}  // namespace ckptest::detail
