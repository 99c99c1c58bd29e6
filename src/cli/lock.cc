#include "cli/lock.h"

#include "cli/contents.h"
#include "cli/inputs.h"
#include "cli/json_output.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/wording.h"
#include "text/text.h"

namespace ckptest::detail::cli {

Lock LockWithProgress(const Checkpoint& checkpoint, const LockOptions& options) {
  const Progress progress("locking", BytesOfOnePass(checkpoint));
  return Lock::Of(checkpoint, options);
}

Reply RunLock(const Settings& settings, const LockArguments& options) {
  // `check --part` would cut such a lock again, and so leave most of the model unchecked.
  if (settings.selection.part) {
    throw UsageError("lock takes no --part: lock the whole, and give --part to `check --lock`");
  }
  const Checkpoint checkpoint = OpenInput(options.path, settings);
  RequireSafeOutputs({{"-o", options.out}}, FilesOf({checkpoint}));
  LockWithProgress(checkpoint, {.sketches = !options.no_sketches}).Write(options.out);
  if (settings.json) return {Outcome::kHolds, WrittenJson(checkpoint, {options.out})};
  return {Outcome::kHolds,
          Cat("Locked ", CheckpointText(checkpoint), " in ", PathText(options.out), '\n')};
}

}  // namespace ckptest::detail::cli
