// A stretch of garbage in a tensor that is otherwise sound.
#include <algorithm>

#include "diagnosis/causes.h"

namespace ckptest::detail {
namespace {

// A row, or an expert, that still resembles the reference was trained and not overwritten.
bool LooksTrained(const Shape& shape, const DamagedRun& run) {
  const std::int64_t trained_together = shape.size() < 2 ? shape.back() / 8 : shape.back() / 2;
  const Distance inside = run.inside.distance();
  return run.stretch.length() > std::max<std::int64_t>(trained_together, 4) && inside.cos >= 0.5 &&
         inside.relerr < 1;
}

}  // namespace

void TryLocalDamage(Inquiry& inquiry) {
  constexpr std::int64_t kFewestValues = 16;  // In fewer, any change is local.
  const Tensor& actual = inquiry.suspect().actual;
  const std::optional<DamagedRun>& run = inquiry.Run();
  if (!run) return;
  if (run->inside.finite() &&
      (inquiry.size() < kFewestValues || LooksTrained(actual.shape(), *run))) {
    return;
  }
  inquiry.Propose(Cause::kLocalDamage, "local damage", *run);
}

}  // namespace ckptest::detail
