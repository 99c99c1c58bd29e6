// Checkpoint contracts as GoogleTest tests. Target: ckptest::ckptest.
//
//   const auto tuned = ckptest::Checkpoint::Open("tuned/");
//   const auto base = ckptest::Checkpoint::Open("base/");
//   EXPECT_THAT(tuned, ckptest::CheckpointNear(base, {.relerr = 0.05}));
//
// json.h, eigen.h, evidence.h, trace.h, schema.h, training.h and torch.h are included separately.
#pragma once

#include "ckptest/core.h"
#include "ckptest/fixtures.h"
#include "ckptest/matchers.h"
