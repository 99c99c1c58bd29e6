// A check holds, is violated (its matcher explains why), or cannot be judged. The last is one of
// these exceptions, so that `Not()` cannot turn it into a pass.
#pragma once

#include <stdexcept>

namespace ckptest {

// The check cannot be judged.
struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};

// A file is absent, damaged, unsupported or over a limit. The message names the path and the cause.
struct ArtifactError : Error {
  using Error::Error;
};

// The bytes could not be had just now: EIO, too many open files, too little memory, or a file that
// changed while it was open. It says nothing about the checkpoint, so nothing counts it as damage,
// as absence, or as a rejected mutant.
struct IoError : ArtifactError {
  using ArtifactError::ArtifactError;
};

// The test asks for something meaningless: an empty selection, no tolerance, a name clash.
struct UsageError : Error {
  using Error::Error;
};

}  // namespace ckptest
