// Keeps open the few files that were used last, so that any number of Files may be alive, and read
// by any number of threads, under a low `ulimit -n`.
#pragma once

#include <functional>
#include <memory>

#include "io/file.h"

namespace ckptest::detail {

// It is closed when the pool has dropped it, and the reads that were using it have ended. Hold it
// for one read at a time, and never while asking for another.
using DescriptorPtr = std::shared_ptr<const int>;

// Waits while reads hold this library's whole share of the process's descriptors. Then it calls
// `open`, which gives a descriptor or throws.
DescriptorPtr OpenDescriptor(const std::function<int()>& open);

void PoolDescriptor(const File* file, DescriptorPtr descriptor);
DescriptorPtr FindPooledDescriptor(const File* file);  // Null if it has been dropped.
void DropPooledDescriptor(const File* file);

}  // namespace ckptest::detail
