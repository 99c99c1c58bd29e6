// One tensor that may be a payload, as a scheme sees it. For "mlp.up.qweight":
//
//   layer.leaf()                              // "qweight"
//   layer.NeedFloats("scales", {groups, out})  // The tensor "mlp.up.scales", or a refusal.
//
// A companion that is found counts as used, and Dequantized leaves it out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/error.h"
#include "ckptest/tensor.h"
#include "models/config/settings.h"
#include "models/decoding/decoded.h"
#include "models/schemes/model.h"
#include "text/text.h"

namespace ckptest::detail {

// "mlp.up.qweight" is the stem "mlp.up." and the leaf "qweight".
std::string_view LeafOf(std::string_view name);
std::string_view StemOf(std::string_view name);

// A refusal because the tensors contradict the settings or each other, and not because a scheme is
// unknown.
struct SchemeMisfit : ArtifactError {
  SchemeMisfit(const std::optional<Path>& path, std::string why)
      : ArtifactError(path ? Cat(PathText(*path), ": ", why) : why), cause(std::move(why)) {}

  std::string cause;
};

class Layer {
 public:
  struct UsedCompanion {
    std::string leaf;
    std::size_t index;  // Among the model's entries.
    Tensor tensor;
  };

  // `leaf` is that of `name`, or of the name that the payload has in its file. Both must outlive
  // this.
  Layer(const QuantisedModel& model, std::string_view name, std::string_view leaf,
        const Tensor& payload);

  std::string_view leaf() const { return leaf_; }
  const Tensor& payload() const { return payload_; }
  DType dtype() const { return DataOf(payload_).dtype; }
  const Shape& shape() const { return DataOf(payload_).shape; }
  const std::vector<UsedCompanion>& used() const { return used_; }

  // The module's path as the configuration knows it, whatever views have done: "model.mlp.up".
  std::string_view module() const;

  // Whether the checkpoint has this companion, or the file behind it has.
  bool Has(std::string_view leaf) const;

  // Find refuses a companion that a view has left out, since the weight would be wrong without it.
  std::optional<Tensor> Find(std::string_view leaf);
  std::optional<Tensor> FindDispensable(std::string_view leaf);
  Tensor Need(std::string_view leaf);

  // Need, of a given shape and type. `because` says where the shape comes from: "groups of 128".
  Tensor Need(std::string_view leaf, std::initializer_list<DType> dtypes, const Shape& shape,
              std::string_view because);
  Tensor NeedFloats(std::string_view leaf, const Shape& shape, std::string_view because);

  // These two read the companion now.
  Settings NeedJson(std::string_view leaf);
  std::vector<std::int64_t> NeedIntegers(std::string_view leaf, std::int64_t count);

  // The companion as the group of each of the weight's columns.
  GroupIndex NeedGroupIndex(std::string_view leaf, std::int64_t columns);

  // The model's quantisation settings and their quant_method, which is empty if there are none.
  // They refuse a method that no scheme reads.
  std::optional<Settings> settings() const;
  std::string method() const;

  // Refuses the layer unless there are settings of this method. They are needed for `purpose`.
  Settings NeedSettings(std::string_view method, std::string_view purpose) const;

  // What the file's own header says of its layers.
  std::optional<Settings> header_layers() const;

  // Refuses a payload of another type, one that is empty, and one with fewer or more axes.
  void RequirePayload(std::initializer_list<DType> dtypes, std::size_t min_rank,
                      std::size_t max_rank = SIZE_MAX) const;
  void RequireFloats(std::string_view leaf, const Tensor& companion) const;

  // These throw ArtifactError, which names the file, the tensor and the reason.
  [[noreturn]] void Refuse(std::string_view reason) const;
  [[noreturn]] void RefuseMisfit(
      std::string_view reason) const;  // As a SchemeMisfit, like the next.
  [[noreturn]] void RefuseShape(std::string_view leaf, const Tensor& companion, const Shape& wanted,
                                std::string_view because) const;
  [[noreturn]] void RefuseAsAmbiguous(std::string_view purpose) const;

  std::string NameOf(std::string_view leaf) const { return Quoted(Cat(StemOf(name_), leaf)); }

 private:
  std::optional<std::size_t> IndexOf(std::string_view leaf) const;
  bool IsInFile(std::string_view leaf) const;
  std::string Lead() const;
  const Artifact* artifact() const { return model_.ArtifactOf(payload_); }
  std::optional<Path> path() const;

  const QuantisedModel& model_;
  std::string_view name_;
  std::string_view stored_name_;
  std::string_view leaf_;
  const Tensor& payload_;
  std::vector<UsedCompanion> used_;
};

}  // namespace ckptest::detail
