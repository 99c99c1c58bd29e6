// Holding checkpoints against the model that they were made from: --source and its flags.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "cli/command.h"

namespace ckptest::detail::cli {

struct SourceOptions {
  std::optional<Path> path;  // The others need it.
  std::optional<Path> adapter;
  bool rounded = false;
  double slack = 1;
  std::vector<std::string> ignore;
};

struct Source {
  SourceOptions options;
  std::vector<Checkpoint> opened;  // The source, and then its adapter if it has one.
  Checkpoint model;                // Merged, and without the prefixes to strip.

  // "base/ (safetensors, 9 tensors, 2 KiB) merged with lora/ (...), with a slack of 1.5"
  std::string Text() const;
};

// Nothing, without --source. Throws Error if it cannot be opened or merged, or the slack is wrong.
std::optional<Source> OpenSource(const SourceOptions& options, const Settings& settings);

// What IsFaithfulTo and IsRoundedFrom are given. They see through layouts and schemes themselves,
// and must know the whole of both sides to tell what is missing. So the subject stays as it is
// stored, and what the selection leaves out becomes part of `ignore`.
struct SourceScope {
  Checkpoint subject;
  std::vector<std::string> ignore;
  // Whether a tensor is selected, by its name on either side. Empty if all are.
  std::function<bool(const std::string&)> keeps = {};
};

// Throws UsageError if a --select matches on neither side.
SourceScope ScopeOf(const Checkpoint& whole, const Source& source, const Selection& selection);

}  // namespace ckptest::detail::cli
