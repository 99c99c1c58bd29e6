// Reading and measuring checkpoints, with no GoogleTest, JSON, Eigen or libtorch header.
// Target: ckptest::core.
#pragma once

#include "ckptest/checkpoint.h"
#include "ckptest/compare.h"
#include "ckptest/diagnosis.h"
#include "ckptest/digest.h"
#include "ckptest/dtype.h"
#include "ckptest/error.h"
#include "ckptest/layout.h"
#include "ckptest/lock.h"
#include "ckptest/optimizers.h"
#include "ckptest/partition.h"
#include "ckptest/scales.h"
#include "ckptest/summary.h"
#include "ckptest/tensor.h"
#include "ckptest/tolerance.h"
