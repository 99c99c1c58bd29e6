// The base of an adapter. An adapter names the parts of the model as transformers loads it, which
// differs from the base's files: it may have a prefix more, and its tied tensors are one.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"
#include "models/adapters/lora_settings.h"

namespace ckptest::detail {

// Both take a tensor's name.
bool IsTokenEmbedding(std::string_view name);
bool IsOutputHead(std::string_view name);

class AdaptedBase {
 public:
  // `lora` must outlive this.
  AdaptedBase(Checkpoint base, const Checkpoint& adapter, const LoraSettings& lora);

  // The base, with the heads that loading the adapter adds: one that is no longer tied, or a new
  // classifier.
  const Checkpoint& tensors() const { return tensors_; }

  // The names in tensors() of what the adapter calls `name`: none, one, or the copies of a tied
  // one.
  std::vector<std::string> PlacesOf(const std::string& name) const;

  // Whether the module is GPT-2's kind of layer, whose weight is [in, out].
  bool IsConv1D(std::string_view module) const;

 private:
  std::string StoredName(const std::string& name) const;
  void FindPrefixes();
  void FindTies(const std::vector<std::string>& adapted);
  void AddNewClassifiers(const Checkpoint& adapter);
  bool IsForClassifying() const;

  Checkpoint tensors_;
  const LoraSettings& lora_;
  std::optional<Settings> config_;
  std::string model_type_;
  std::vector<std::string> dropped_prefixes_;  // The adapter's names may have them.
  std::string added_prefix_;                   // The base's names may have it.
  std::vector<std::string> tied_;              // Whether or not the base stores them.
};

}  // namespace ckptest::detail
