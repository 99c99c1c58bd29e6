// ckptest init
#pragma once

#include "ckptest/checkpoint.h"
#include "cli/command.h"
#include "cli/source.h"

namespace ckptest::detail::cli {

struct InitOptions {
  Path path;
  Path folder = ".";
  SourceOptions source;
};

Reply RunInit(const Settings& settings, const InitOptions& options);

}  // namespace ckptest::detail::cli
