// What every subcommand is given, and what it gives back. A subcommand prints nothing itself, so
// that an error can never follow half a reply.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail::cli {

// The values are the exit codes.
enum class Outcome { kHolds = 0, kViolated = 1, kError = 2 };

struct PartNumber {
  int number;  // From 1.
  int count;

  std::string Text() const {
    return "part " + std::to_string(number) + " of " + std::to_string(count);
  }
};

// The views that every input is seen through, in this order.
struct Selection {
  bool dequantize = false;
  bool hf_layout = false;
  std::vector<std::string> strip_prefixes;
  std::vector<std::string> select;
  std::vector<std::string> except;
  std::optional<PartNumber> part;

  bool narrows() const { return !select.empty() || !except.empty() || part; }
};

struct Settings {
  bool json = false;
  std::optional<int> threads;
  OpenOptions limits;
  Selection selection;
};

struct Reply {
  Outcome outcome = Outcome::kHolds;
  std::string text;  // All of standard output.
};

}  // namespace ckptest::detail::cli
