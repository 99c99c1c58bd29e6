// All that IsFaithfulTo has found, and its words for that.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checks/fidelity/faithful/assessment.h"
#include "checks/fidelity/pairing.h"
#include "checks/fidelity/settings.h"
#include "text/voice.h"

namespace ckptest::detail {

struct ReportedTensor {
  std::string name;
  std::string encoding;
  std::int64_t size;
  // It is CounterpartsAt(entry)[place]. The tensors are not kept, since they may hold their values.
  std::size_t entry;
  std::size_t place;
  Assessment assessment = {};
  std::optional<Tensor> rescaled_source = {};  // What it failed against, in a layer with folds.
};

struct FaithfulReport {
  double slack = 1;
  double sample = 1;  // As in FidelityOptions. What is read again is read no further.
  SettingsComparison settings;
  std::shared_ptr<const Pairing> pairing;  // Null if the settings kept the tensors from pairing.
  std::string why_unpaired;
  std::vector<ReportedTensor> tensors;
  int folds = 0;
  bool is_compensated = false;
  bool may_be_compensated = false;  // It looks so, but nothing says so.
  std::string left_out_of_source;

  std::size_t failures() const;  // Among the tensors.
  Counterpart CounterpartOf(const ReportedTensor& tensor) const;
};

std::string FaithfulPassText(const FaithfulReport& report);

// It reads the worst tensors again, to find their causes.
std::string FaithfulFailureText(const FaithfulReport& report, Voice voice);

// "likely cause: ...", or nothing, for a tensor that fails.
std::string FaithfulCauseText(const FaithfulReport& report, const ReportedTensor& tensor);

}  // namespace ckptest::detail
