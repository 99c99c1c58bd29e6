// GoogleTest fixtures for tests whose inputs are files. Target: ckptest::fixtures.
//
// Here, and only here, a relative path starts at $CKPTEST_ROOT, or at the working directory if that
// is not set.
#pragma once

#include "ckptest/fixtures/artifact.h"
#include "ckptest/fixtures/manifest.h"
