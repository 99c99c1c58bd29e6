// A GGUF's tensors, matched with the rules of its architecture:
//
//   const GgufLayout layout(gguf);
//   for (const Conversion& conversion : layout.At(index)) Use(conversion.restored);
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "models/layouts/rule.h"

namespace ckptest::detail {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// One use of a rule. A tensor that no rule knows is restored as it is.
struct Conversion {
  std::vector<NamedTensor> stored;    // Tensors of the GGUF, or one expert of each.
  std::vector<NamedTensor> restored;  // None, for a table that the converter computed.
  // Does to tensors with the shapes of `restored` what the converter does.
  std::function<Tensors(Tensors)> convert = std::identity();
};

// It is safe to share between threads.
class GgufLayout {
 public:
  // Throws ArtifactError if the architecture is unknown.
  explicit GgufLayout(Checkpoint gguf);

  // The conversions that begin with the entry at `index`. Each entry takes part in those of one
  // index. It reads nothing, and throws ArtifactError if a shape does not fit the header.
  std::vector<Conversion> At(std::size_t index) const;

  bool IsMadeOnDemand(std::size_t index) const;  // Whether At(index) runs a MapTensors callback.
  bool knows_a_weight() const;

  // The tables that the converter computed, if there are any.
  std::optional<Checkpoint> ComputedTables() const;

 private:
  // A rule with the whole names of its tensors.
  struct Match {
    HeaderKeys keys;
    Rule rule;
    std::vector<std::string> companions;  // The scales of its sources.
  };

  Checkpoint gguf_;
  std::vector<std::optional<Match>> matches_;  // For each entry.
  std::vector<bool> is_taken_;                 // By the match of another entry.
};

// Whether it was opened from a GGUF file, or is a view of one.
bool IsGguf(const Checkpoint& checkpoint);

}  // namespace ckptest::detail
