#include "checks/comparison/rule.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

bool HasMoved(const ComparedTensor& tensor) {
  return tensor.relation == Relation::kChanged && tensor.sums.max_abs > 0 &&
         !tensor.sums.nonfinite_differ && !tensor.rounded_through;
}

bool Meets(Demand demand, const ComparedTensor& tensor) {
  if (!tensor.comparable()) return false;
  if (demand == Demand::kNear) return !ExceedsTolerance(tensor);
  if (demand == Demand::kIdentical) return tensor.relation == Relation::kIdentical;
  if (demand == Demand::kCastEqual) return tensor.relation != Relation::kChanged;
  return tensor.size() == 0 || HasMoved(tensor);
}

}  // namespace

JudgedComparison::JudgedComparison(Demand asked, Checkpoint actual_side, Checkpoint reference_side,
                                   std::vector<ComparedTensor> compared)
    : demand(asked),
      actual(std::move(actual_side)),
      reference(std::move(reference_side)),
      tensors(std::move(compared)),
      pools(FailingPools(tensors)) {
  for (const ComparedTensor& tensor : tensors) fails.push_back(!Meets(demand, tensor));
  for (const Pool& pool : pools) {
    for (const std::size_t member : pool.members) fails[member] = true;
  }
  failing = std::count(fails.begin(), fails.end(), true);
}

double JudgedComparison::SeverityOf(const ComparedTensor& tensor) const {
  if (tensor.is_packed()) return ExceedsTolerance(tensor) ? HUGE_VAL : 0;
  const Distance distance = tensor.worst_sums().distance();
  return demand == Demand::kNear ? Excess(distance, tensor.tolerance()) : distance.relerr;
}

PairedNames JudgedComparison::Names() const {
  PairedNames names;
  for (const ComparedTensor& tensor : tensors) {
    (tensor.relation == Relation::kMissing      ? names.missing
     : tensor.relation == Relation::kUnexpected ? names.unexpected
                                                : names.shared)
        .push_back(tensor.name);
  }
  return names;
}

std::string JudgedComparison::Headline() const {
  if (failing > 0) return FailureHeadline(failing, tensors.size());
  const bool is_one = tensors.size() == 1;
  const std::string all =
      is_one ? "its 1 tensor" : Cat("all ", Count(std::ssize(tensors)), " tensors");
  if (demand == Demand::kChanged) return all + " moved";
  return Cat(all, is_one ? " is " : " are ",
             demand == Demand::kNear        ? "near"
             : demand == Demand::kIdentical ? "identical"
                                            : "identical or cast-equal");
}

}  // namespace ckptest::detail
