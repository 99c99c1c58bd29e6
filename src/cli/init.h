// ckptest init
#pragma once

#include "ckptest/checkpoint.h"
#include "cli/command.h"

namespace ckptest::detail::cli {

struct InitOptions {
  Path path;
  Path folder = ".";
};

Reply RunInit(const Settings& settings, const InitOptions& options);

}  // namespace ckptest::detail::cli
