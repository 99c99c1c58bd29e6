// The store of local and mounted file systems.
#pragma once

#include "io/store.h"

namespace ckptest::detail {

const Store& DiskStore();

}  // namespace ckptest::detail
