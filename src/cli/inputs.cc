#include "cli/inputs.h"

#if __has_include(<malloc.h>)
#include <malloc.h>
#endif

#include "ckptest/lock.h"
#include "cli/out_of_memory.h"
#include "cli/progress.h"

namespace ckptest::detail::cli {

Inputs OpenWhole(const std::vector<Path>& paths, const OpenOptions& limits,
                 const std::optional<Path>& lock) {
  const Progress progress("opening");
  Inputs inputs;
  if (lock) {
    NameIfOutOfMemory({*lock});
    inputs.lock = Lock::Open(*lock);
  }
  for (const Path& path : paths) {
    NameIfOutOfMemory({path});
    inputs.checkpoints.push_back(Checkpoint::Open(path, limits));
  }
  std::vector<Path> all = paths;
  if (lock) all.push_back(*lock);
  NameIfOutOfMemory(all);
#ifdef __GLIBC__
  malloc_trim(0);  // The headers of a large model leave tens of MiB free, in scattered pieces.
#endif
  return inputs;
}

std::vector<Checkpoint> OpenInputs(const std::vector<Path>& paths, const Settings& settings) {
  return Selected(OpenWhole(paths, settings.limits), settings.selection).checkpoints;
}

Checkpoint OpenInput(const Path& path, const Settings& settings) {
  return OpenInputs({path}, settings).front();
}

}  // namespace ckptest::detail::cli
