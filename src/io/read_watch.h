// Makes sure that no result comes from a file that changed before its reader was done:
//
//   const Header header = WatchingReads([&] { return ParseHeader(*file); });
//
// Each File that was read inside is asked once, at the end, whether it is unchanged. Outside a
// watch a File asks itself after every read, which is as safe for one read and slower for many.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ckptest/error.h"
#include "io/file.h"

namespace ckptest::detail {

// The files that one piece of work has read, on any of its threads.
class ReadWatch {
 public:
  // While it lives, this thread's reads belong to `watch`, which may be null.
  class Scope {
   public:
    explicit Scope(ReadWatch* watch);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    ReadWatch* previous_;
  };

  ReadWatch();

  static ReadWatch* Current();  // Null outside any watch.

  std::uint64_t id() const { return id_; }  // Never 0, and never used twice.
  void Add(const FilePtr& file);
  std::vector<FilePtr> files();  // Those that were read so far, and are still open.

  // Throws IoError if a file has changed. Otherwise the enclosing watch will ask again at its own
  // end, but only those that are still alive: a callback may read a scratch file and delete it.
  void Finish();

 private:
  struct Watched {
    std::weak_ptr<const File> file;
    FilePtr kept;  // Null if an inner watch has vouched for every read of it.
  };

  Watched& EntryOf(const FilePtr& file);

  std::uint64_t id_;
  ReadWatch* outer_;
  std::mutex mutex_;
  std::vector<Watched> files_;
  std::unordered_map<const File*, std::size_t> positions_;
};

// Returns what `work` returns, or throws IoError if a file that it read has changed. That also
// takes the place of an Error from `work`: a half-written file looks damaged.
template <class Work>
auto WatchingReads(Work&& work) {
  ReadWatch watch;
  const auto run = [&] {
    try {
      const ReadWatch::Scope scope(&watch);
      return std::forward<Work>(work)();
    } catch (const Error&) {
      watch.Finish();
      throw;
    }
  };
  if constexpr (std::is_void_v<decltype(run())>) {
    run();
    watch.Finish();
  } else {
    auto result = run();
    watch.Finish();
    return result;
  }
}

}  // namespace ckptest::detail
