// Fetches what a piece of work will read from distant files, before it does and in bounded memory:
//
//   ReadAhead ahead(count, [&](std::size_t i, Forecast& forecast) {
//     sources[i]->Foretell(0, sources[i]->size(), forecast);
//   });
//   ParallelFor(count, [&](std::size_t i, int) { ahead.Run(i, [&] { Absorb(*sources[i]); }); });
//
// Its threads end with it. For local files it starts none, and holds no memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "io/byte_source.h"

namespace ckptest::detail {

class ReadAhead {
 public:
  // The files must outlive it.
  ReadAhead(std::size_t step_count, const std::function<void(std::size_t, Forecast&)>& foretell);
  ~ReadAhead();

  // Calls `work`, whose reads on this thread are served from what was fetched. A step may wait for
  // those before it, so none of them may be left out, or be run after it on the same thread.
  // Once a step or a fetch has thrown, the steps that wait throw the same.
  template <class Work>
  void Run(std::size_t step, const Work& work) {
    fetchers_ ? RunFetched(step, std::cref(work)) : work();
  }

  // Fills the start of `out` with what was foretold for this thread's step or its neighbours, and
  // returns how much that is. It is 0 if the first byte was not.
  static std::int64_t Take(const DistantFile& file, std::int64_t offset, std::span<std::byte> out);

 private:
  class Fetchers;

  void RunFetched(std::size_t step, const std::function<void()>& work);

  std::unique_ptr<Fetchers> fetchers_;  // Null if there is nothing to fetch.
};

}  // namespace ckptest::detail
