// ckptest lock
#pragma once

#include "ckptest/checkpoint.h"
#include "ckptest/lock.h"
#include "cli/command.h"

namespace ckptest::detail::cli {

struct LockArguments {
  Path path;
  Path out;
  bool no_sketches = false;
};

Lock LockWithProgress(const Checkpoint& checkpoint, const LockOptions& options = {});

Reply RunLock(const Settings& settings, const LockArguments& options);

}  // namespace ckptest::detail::cli
