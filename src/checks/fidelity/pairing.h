// A model and its source, tensor by tensor, whatever their formats. Both sides are dequantised, and
// the source is brought into the form in which the subject is stored:
//
//   const auto pairing = Pairing::Of(subject, source, ignore_globs);
//   // In Inspection::Plan:
//   for (const Counterpart& pair : pairing->At(entry)) jobs.Add({pair.subject, pair.source}, ...);
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "models/layouts/gguf_layout.h"
#include "tensor/pass.h"
#include "text/findings.h"
#include "text/name_fixes.h"

namespace ckptest::detail {

struct Counterpart {
  std::string name;  // As in the source. If that has it in several tensors, as in the subject.
  std::vector<std::string> other_names;  // Those that it has on the other side, if they differ.
  // Of one shape. A GGUF's tensor, or one expert of it, is as it is stored. Where the converter
  // computes (+1, -exp), `source` is F64.
  Tensor subject;
  Tensor source;
  std::optional<Tensor> unmerged = {};  // If `source` is from Merged: the base's, in the same form.
};

class Pairing {
 public:
  // The checks of one pass get the same object, so that their jobs share reads. Throws UsageError
  // if no name pairs, and ArtifactError if a side cannot be dequantised or restored.
  static std::shared_ptr<Pairing> Of(const Checkpoint& subject, const Checkpoint& source,
                                     const std::vector<std::string>& ignore);

  Pairing(const Checkpoint& subject, const Checkpoint& source, std::vector<std::string> ignore);

  // The pairs to plan at this entry of the subject. They last until the next call with another.
  const std::vector<Counterpart>& At(const PassEntry& entry);

  // The same, made afresh, for a second look after the pass.
  std::vector<Counterpart> CounterpartsAt(std::size_t entry_index) const;

  // What has no counterpart and no excuse. Any of these is a failure.
  const PairedNames& names() const { return names_; }
  const std::vector<Finding>& misshapen() const { return misshapen_; }
  std::size_t unpaired() const;

  // For a pass: "the pooler (pooler.dense.weight)". They include what was ignored.
  std::vector<std::string> Forgiven() const;

 private:
  void BringToCommonNames();
  std::vector<Conversion> ConversionsAt(std::size_t index) const;
  void PairTensors();
  bool IsIgnored(const std::string& name) const;

  Checkpoint given_subject_;
  Checkpoint given_source_;
  std::vector<std::string> ignore_;
  // Whole names, and globs such as "layers.3.*". A selection may give thousands of these.
  std::set<std::string> ignored_stems_;
  std::set<std::string> other_globs_;
  Checkpoint subject_;
  Checkpoint source_;
  std::optional<GgufLayout> layout_;
  bool unstacks_subject_ = false;
  std::map<std::string, CheckpointEntry> source_of_;  // By the names that conversions restore.
  PairedNames names_;
  std::vector<Finding> misshapen_;
  std::string wrapper_;
  std::map<std::string_view, std::vector<std::string>> forgiven_;  // By reason.
  std::optional<std::size_t> planned_entry_;
  std::vector<Counterpart> planned_;
};

}  // namespace ckptest::detail
