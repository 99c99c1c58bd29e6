// Keeps open the few files that were used last, so that any number of Files may be alive under a
// low `ulimit -n`.
#pragma once

#include <unistd.h>

#include <memory>

#include "io/file.h"

namespace ckptest::detail {

class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(fd_); }

  int fd() const { return fd_; }

 private:
  int fd_;
};

// Shared, so that a cursor can go on with one that the pool has dropped.
using DescriptorPtr = std::shared_ptr<const Descriptor>;

void PoolDescriptor(const File* file, DescriptorPtr descriptor);
DescriptorPtr FindPooledDescriptor(const File* file);  // Null if it has been dropped.
void DropPooledDescriptor(const File* file);

}  // namespace ckptest::detail
