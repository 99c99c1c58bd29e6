// Repositories on a Hugging Face Hub. A process resolves each revision once, so all that it reads
// through one spelling comes from one commit.
#pragma once

#include "io/store.h"

namespace ckptest::detail {

// For the paths that HubAddress::Of accepts.
const Store& HubStore();

}  // namespace ckptest::detail
