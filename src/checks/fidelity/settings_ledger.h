// Where the comparisons of settings and of tokenizers record what they find.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "checks/fidelity/settings.h"

namespace ckptest::detail {

class SettingsLedger {
 public:
  SettingsLedger(std::vector<std::string> ignore_globs, std::string other)
      : ignore_globs_(std::move(ignore_globs)), other_(std::move(other)) {}

  void Same(std::string_view name);
  void NotCompared(std::string_view name);

  // Gives "<name>: <ours>, but the source has <theirs>", unless a glob matches the name or a key.
  void Differs(std::string_view name, const std::vector<std::string>& keys, std::string_view ours,
               std::string_view theirs);

  const std::string& other() const { return other_; }
  SettingsComparison Finish() && { return std::move(result_); }

 private:
  std::vector<std::string> ignore_globs_;
  std::string other_;
  SettingsComparison result_;
};

}  // namespace ckptest::detail
