#include "io/read_watch.h"

#include <atomic>

namespace ckptest::detail {
namespace {

thread_local ReadWatch* current_watch = nullptr;
std::atomic<std::uint64_t> watches_started = 0;

}  // namespace

ReadWatch::Scope::Scope(ReadWatch* watch) : previous_(std::exchange(current_watch, watch)) {}
ReadWatch::Scope::~Scope() { current_watch = previous_; }

ReadWatch::ReadWatch() : id_(++watches_started), outer_(current_watch) {}

ReadWatch* ReadWatch::Current() { return current_watch; }

ReadWatch::Watched& ReadWatch::EntryOf(const FilePtr& file) {
  const auto [position, is_new] = positions_.try_emplace(file.get(), files_.size());
  if (is_new) files_.emplace_back();
  Watched& watched = files_[position->second];
  watched.file = file;  // The address may have been that of a file that is gone.
  return watched;
}

void ReadWatch::Add(const FilePtr& file) {
  const std::lock_guard lock(mutex_);
  EntryOf(file).kept = file;
}

std::vector<FilePtr> ReadWatch::files() {
  const std::lock_guard lock(mutex_);
  std::vector<FilePtr> alive;
  for (const Watched& watched : files_) {
    if (FilePtr file = watched.file.lock()) alive.push_back(std::move(file));
  }
  return alive;
}

void ReadWatch::Finish() {
  for (const Watched& watched : files_) {
    const FilePtr file = watched.file.lock();
    if (!file) continue;
    file->RequireUnchanged();
    if (outer_ == nullptr) continue;
    const std::lock_guard lock(outer_->mutex_);
    outer_->EntryOf(file);
  }
}

}  // namespace ckptest::detail
