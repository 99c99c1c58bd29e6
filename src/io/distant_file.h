// A file for which each request takes long, so that its bytes are best asked for early, in long
// ranges, and several at once. A back end says how to fetch a range, and this class does the rest.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>

#include "io/file.h"

namespace ckptest::detail {

// How many requests are made at once, whatever the number of cores.
inline constexpr int kConnections = 16;

// A cursor takes what a ReadAhead has fetched for its thread. Other reads, such as a header's, go
// through a small cache that all files share.
class DistantFile : public File {
 public:
  static constexpr std::int64_t kShortestFetch = 16 << 10;  // For a read that was not foretold.

  static bool AnyWasOpened();  // Until then, no pass needs a forecast.

  // Fills `out`, or throws IoError. It gives up soon after `*abandoned` is set, if that is given.
  virtual void Fetch(std::int64_t offset, std::span<std::byte> out,
                     const std::atomic<bool>* abandoned) const = 0;

  std::unique_ptr<ByteCursor> OpenCursor() const final;
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const final;

 protected:
  DistantFile();
  ~DistantFile() override;

  // For the first bytes, if opening the file brought them along.
  void RememberHead(std::span<const std::byte> head) const;
};

// Calls body(index) for each index below `count`, kConnections at a time. Inside such a loop, it
// calls them in turn. Exceptions are as in ParallelFor.
void ForEachAtOnce(std::size_t count, const std::function<void(std::size_t)>& body);

// The same if `folder` is a URL, and else a plain loop.
void ForEachIn(const std::filesystem::path& folder, std::size_t count,
               const std::function<void(std::size_t)>& body);

// Brings many short ranges into the cache at once, for a parser that will read them one by one.
void FetchIntoCache(const Forecast& forecast);

}  // namespace ckptest::detail
