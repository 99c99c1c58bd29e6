// SHA-256 digests, as 64 lower-case hex digits. Those of tensors do not depend on the format:
//
//   EXPECT_EQ(Sha256(Checkpoint::Open("init.pt")), Sha256(Checkpoint::Open("init.safetensors")));
#pragma once

#include <string>

#include "ckptest/checkpoint.h"

namespace ckptest {

std::string Sha256(const Tensor& tensor);          // Of its little-endian, row-major bytes.
std::string Sha256(const Checkpoint& checkpoint);  // Of name, bytes, name, bytes ... in name order.
std::string FileSha256(const Path& path);

}  // namespace ckptest
