// What a faithful model may lack of its source, and why.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"
#include "models/config/settings.h"

namespace ckptest::detail {

class Forgiveness {
 public:
  // `paired` are the names in the source that the subject has.
  Forgiveness(Checkpoint subject, Checkpoint source, const std::vector<std::string>& paired);

  // For a tensor that only the source has: "a mask or a computed table". Empty if nothing excuses
  // it. It reads a head that may be a copy of the embedding.
  std::string_view ForLacking(const std::string& name) const;

  // For an embedding or a head that only the subject has: the source's tensor that it is tied to.
  std::optional<std::string> TiedTo(const std::string& name, const Tensor& table) const;

  struct Cut {
    Tensor kept;
    std::string_view reason;
  };

  // The rows of the source's tensor that the converter keeps, if it has cut it to `rows`.
  std::optional<Cut> CutTo(std::int64_t rows, const std::string& name, const Tensor& source) const;

 private:
  std::string_view DroppedPart(std::string_view name) const;
  bool IsSecondCopy(const std::string& name) const;
  std::optional<bool> IsTied() const;

  Checkpoint subject_;
  Checkpoint source_;
  std::optional<Settings> config_;  // The source's.
  bool keeps_text_only_;
  std::vector<std::string> paired_tables_;
  std::vector<std::string_view> parts_in_subject_;
};

}  // namespace ckptest::detail
