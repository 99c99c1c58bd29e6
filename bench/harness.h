// Times a job beside a bare read of the same files, in turns, and reports the best of each.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::bench {

struct Job {
  std::string name;
  std::vector<Path> inputs;  // Files or folders, relative to the working directory.
  // Opens the inputs and checks them. It must hold: a job that fails is not timed.
  std::function<bool(const std::vector<Path>& inputs)> run;
};

std::vector<Job> AllJobs();

}  // namespace ckptest::bench
