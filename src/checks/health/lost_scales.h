// Quantised weights that lack a scale which their siblings have. It goes by names and dtypes.
#pragma once

#include <string>
#include <vector>

#include "ckptest/tensor.h"
#include "models/schemes/scale_conventions.h"

namespace ckptest::detail {

struct LostScale {
  std::string weight;
  std::string scale;    // The name that is not there.
  std::string sibling;  // A weight that has such a scale.
};

class LostScaleFinder {
 public:
  // A matrix whose name and dtype are those of a quantised weight.
  void AddPayload(const std::string& name, DType dtype) { payloads_.push_back({name, dtype}); }
  void AddCompanion(const std::string& name, const Companion& companion);

  std::vector<LostScale> Find(const Checkpoint& checkpoint) const;

 private:
  struct Payload {
    std::string name;
    DType dtype;
  };
  struct ExtraScale {
    std::string name;
    std::string payload;
  };

  void FindMainScales(const Checkpoint& checkpoint, std::vector<LostScale>& lost) const;
  void FindExtraScales(const Checkpoint& checkpoint, std::vector<LostScale>& lost) const;

  std::vector<Payload> payloads_;
  std::vector<ExtraScale> extras_;
};

}  // namespace ckptest::detail
