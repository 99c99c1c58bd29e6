// Every matcher on tensors and checkpoints. They compose with Not, AllOf and the rest of
// GoogleMock. Target: ckptest::matchers.
#pragma once

#include "ckptest/core.h"
#include "ckptest/matchers/comparison.h"
#include "ckptest/matchers/fidelity.h"
#include "ckptest/matchers/health.h"
#include "ckptest/matchers/intact.h"
#include "ckptest/matchers/lock.h"
#include "ckptest/matchers/mutations.h"
#include "ckptest/matchers/scales.h"
#include "ckptest/matchers/together.h"
#include "ckptest/matchers/types.h"
#include "ckptest/matchers/updates.h"
#include "ckptest/matchers/values.h"
