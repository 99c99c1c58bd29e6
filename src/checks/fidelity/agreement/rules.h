// The rules of AgreesWithItsConfig, each in a file of its own.
#pragma once

#include <optional>

#include "checks/fidelity/agreement/audit.h"
#include "checks/fidelity/agreement/towers.h"
#include "ckptest/checkpoint.h"
#include "models/adapters/lora_settings.h"
#include "tensor/origin.h"

namespace ckptest::detail {

// A whole model and what it says of itself.
struct ConfiguredModel {
  const Artifact& artifact;
  Checkpoint tensors;  // Dequantised, if `is_decoded`.
  bool is_decoded = true;
  Settings keys;  // All of config.json, or of the GGUF's metadata.
  ModelDescription described;
};

// Every layer and expert is there and whole, and there are no more.
void AuditLayers(const Tower& tower, Audit& audit);

// The head counts fit each other, and the layers' shapes fit the settings.
void AuditWidths(const Tower& tower, Audit& audit);

// What lies around the layers: the embedding, the last norm, the head, the tie, and the token ids.
void AuditEnds(const ConfiguredModel& model, const std::vector<Tower>& towers, Audit& audit);

void AuditAdapter(const Checkpoint& adapter, const LoraSettings& lora, Audit& audit);

}  // namespace ckptest::detail
