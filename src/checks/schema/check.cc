#include "checks/schema/check.h"

#include <algorithm>
#include <set>
#include <utility>

#include "checks/schema/misfits.h"
#include "tensor/extras.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::optional<std::string> DTypeMisfit(DType stored, const std::vector<DType>& wanted) {
  if (wanted.empty() || std::ranges::count(wanted, stored) > 0) return std::nullopt;
  std::vector<std::string> names;
  for (const DType dtype : wanted) names.emplace_back(Name(dtype));
  return Cat("is ", Name(stored), ", the schema's is ", Join(names, " or "));
}

class TableInspection final : public Inspection {
 public:
  TableInspection(const Checkpoint& checkpoint, std::shared_ptr<const WantedTensors> wanted)
      : checkpoint_(checkpoint), wanted_(std::move(wanted)) {
    RequireTensors(checkpoint, "MatchesSchema");
  }

  void Plan(const PassEntry& entry, Jobs&) override {
    const std::string& name = entry.name();
    const Tensor& tensor = entry.tensor();
    if (const auto& origin = DataOf(tensor).origin; origin && origin->file)
      files_.insert(origin->file);
    const auto found = wanted_->find(name);
    if (found == wanted_->end()) {
      if (IsExtra(DataOf(tensor))) return extras_.push_back(name);
      return fit_.unexpected.push_back({name, tensor.shape()});
    }
    fit_.shared.push_back({name, tensor.shape()});
    std::optional<std::string> misfit = FormMisfit(tensor, found->second.shape, fit_.target);
    if (!misfit) misfit = DTypeMisfit(tensor.dtype(), found->second.dtypes);
    if (misfit) fit_.misfits.push_back({name, *std::move(misfit)});
  }

  Verdict Conclude() override {
    // No read will notice that a header is out of date.
    for (const FilePtr& file : files_) file->RequireUnchanged();
    std::set<Shape> on_offer;
    for (const NamedShape& tensor : fit_.unexpected) on_offer.insert(tensor.shape);
    for (const auto& [name, wanted] : *wanted_) {
      if (checkpoint_.contains(name)) continue;
      // A rename is sought among tensors of one shape, so a -1 takes an extent that is on offer.
      const Shape& shape = wanted.shape;
      const auto offer = std::ranges::count(shape, kAnyExtent) == 0
                             ? on_offer.end()
                             : std::ranges::find_if(on_offer, [&](const Shape& each) {
                                 return HasExtents(each, shape);
                               });
      (wanted.optional ? fit_.forgone : fit_.missing)
          .push_back({name, offer == on_offer.end() ? shape : *offer});
    }
    if (!fit_.succeeds())
      return Violated([fit = std::move(fit_)](Voice) { return ExplainFit(fit); });
    if (fit_.shared.empty())
      throw UsageError("MatchesSchema has nothing to check: no tensor of the schema is there");
    return Holds(Where(Cat(Count(std::ssize(fit_.shared), "tensor fits", "tensors fit"),
                           ", and no value was read", UncomparedExtrasText(extras_))));
  }

 private:
  Checkpoint checkpoint_;
  std::shared_ptr<const WantedTensors> wanted_;
  Fit fit_ = {"schema"};
  std::vector<std::string> extras_;
  std::set<FilePtr> files_;
};

}  // namespace

Check SchemaCheck(WantedTensors wanted) {
  if (wanted.empty()) throw UsageError("MatchesSchema has nothing to check: the schema is empty");
  for (const auto& [name, tensor] : wanted) {
    if (std::ranges::all_of(tensor.shape, [](std::int64_t extent) { return extent >= kAnyExtent; }))
      continue;
    throw UsageError(Cat("the schema gives ", Quoted(name), " the shape ", ShapeText(tensor.shape),
                         "; an extent is 0 or more, or -1 for any"));
  }
  const std::string what = "a schema of " + Count(std::ssize(wanted), "tensor");
  return {"MatchesSchema", "fits " + what, "does not fit " + what,
          Starting<TableInspection>(std::make_shared<const WantedTensors>(std::move(wanted)))};
}

}  // namespace ckptest::detail
