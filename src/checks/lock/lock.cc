#include "ckptest/lock.h"

#include <algorithm>
#include <ostream>
#include <span>
#include <system_error>
#include <utility>

#include "checks/lock/lock_data.h"
#include "checks/lock/lock_file.h"
#include "formats/weight_files.h"
#include "io/atomic_write.h"
#include "io/float_environment.h"
#include "io/sha256.h"
#include "io/store.h"
#include "tensor/data.h"
#include "tensor/pass.h"
#include "text/text.h"

namespace ckptest {
namespace detail {

struct LockAccess {
  static auto& Data(auto& lock) { return lock.data_; }
};

namespace {

// It has no Merge, so the chunks come in order, as both the hash and the format need.
struct TensorLocker {
  DType dtype;
  Shape shape;
  std::optional<SketchSums> sums;
  Sha256Hasher hasher;

  void Absorb(const Chunk& chunk) {
    hasher.Update(chunk.bytes[0]);
    if (sums) sums->Absorb(chunk);
  }
};

std::vector<std::filesystem::path> FilesToBeLocked(const Checkpoint& checkpoint) {
  std::vector<std::filesystem::path> paths;
  for (const auto& artifact : DataOf(checkpoint).artifacts) {
    std::ranges::move(artifact->Paths(), std::back_inserter(paths));
  }
  return paths;
}

LockData LockEachTensor(const Checkpoint& checkpoint, const LockOptions& options) {
  RequireTensors(checkpoint, "A lock");
  LockData data = {checkpoint.names(), {}, std::nullopt, FilesToBeLocked(checkpoint)};
  const auto sketches = std::make_shared<Spill>(sizeof(Sketch));
  const auto finish = [&](TensorLocker& total) {
    LockedTensor locked = {total.dtype, std::move(total.shape), total.hasher.Finish()};
    if (total.sums) locked.KeepSketch(total.sums->sketch(), sketches);
    data.tensors.push_back(std::make_shared<const LockedTensor>(std::move(locked)));
  };
  ScanCheckpoint(checkpoint, [&](const PassEntry& entry, Jobs& jobs) {
    const Tensor& tensor = entry.tensor();
    TensorLocker locker = {tensor.dtype(), tensor.shape(), {}, {}};
    if (options.sketches) locker.sums.emplace(tensor.dtype());
    jobs.Add({tensor}, std::move(locker), finish);
  });
  return data;
}

}  // namespace

void LockedTensor::KeepSketch(const Sketch& sketch, const std::shared_ptr<Spill>& spill) {
  sketch_number = spill->Append(std::as_bytes(std::span(&sketch, 1)));
  sketches = spill;
}

Sketch LockedTensor::sketch() const {
  Sketch sketch;
  sketches->Read(sketch_number, std::as_writable_bytes(std::span(&sketch, 1)));
  return sketch;
}

const LockedTensor* LockData::Find(std::string_view name) const {
  const auto found = std::lower_bound(names.begin(), names.end(), name);
  return found != names.end() && *found == name ? tensors[found - names.begin()].get() : nullptr;
}

const LockData& DataOf(const Lock& lock) {
  const auto& data = LockAccess::Data(lock);
  if (!data) throw UsageError("this Lock holds nothing: assign Lock::Of or Lock::Open to it first");
  return *data;
}

Lock MakeLock(LockData data) {
  Lock lock;
  LockAccess::Data(lock) = std::make_shared<const LockData>(std::move(data));
  return lock;
}

Lock ViewOf(const Lock& lock, Picks picks) {
  const LockData& whole = DataOf(lock);
  LockData view = {{}, {}, whole.path, whole.weights};
  for (Pick& pick : picks) {
    view.names.push_back(std::move(pick.name));
    view.tensors.push_back(whole.tensors[pick.index]);
  }
  return MakeLock(std::move(view));
}

std::string LockText(const Lock& lock) {
  const LockData& data = DataOf(lock);
  return data.path ? PathText(*data.path) : "a lock of " + Count(std::ssize(data.names), "tensor");
}

}  // namespace detail

Lock Lock::Of(const Checkpoint& checkpoint) { return Of(checkpoint, LockOptions{}); }

Lock Lock::Of(const Checkpoint& checkpoint, const LockOptions& options) {
  return detail::MakeLock(detail::LockEachTensor(checkpoint, options));
}

Lock Lock::Open(const Path& path) {
  const detail::DefaultFloatEnvironment environment;
  return detail::MakeLock(detail::ReadLockFile(detail::Pinned(path)));
}

void Lock::Write(const Path& path) const {
  const detail::DefaultFloatEnvironment environment;
  const detail::LockData& data = detail::DataOf(*this);
  detail::RequireLocalOutput(path);
  for (const Path& weights : data.weights) {
    if (std::error_code unknown; std::filesystem::equivalent(path, weights, unknown)) {
      throw UsageError(
          detail::Cat(detail::PathText(path),
                      ": this is the checkpoint that was locked; give the lock a file of its own"));
    }
  }
  if (detail::LooksLikeWeights(path)) {
    throw UsageError(
        detail::Cat(detail::PathText(path),
                    ": this is a checkpoint, or looks like one; give the lock a file of its own"));
  }
  detail::WriteAtomically(
      path, [&](const detail::WriteAt& write) { detail::WriteLockFile(data, write); });
}

std::vector<std::string> Lock::names() const { return detail::DataOf(*this).names; }

bool Lock::contains(std::string_view name) const {
  return detail::DataOf(*this).Find(name) != nullptr;
}

Lock Lock::Under(std::string_view prefix) const {
  return detail::ViewOf(*this, detail::PickUnder(names(), prefix));
}

Lock Lock::Select(std::string_view glob) const { return Select({glob}); }

Lock Lock::Select(std::initializer_list<std::string_view> globs) const {
  return detail::ViewOf(*this, detail::PickMatching(names(), globs));
}

Lock Lock::Select(const std::vector<std::string>& globs) const {
  return detail::ViewOf(*this, detail::PickMatching(names(), detail::GlobsOf(globs)));
}

Lock Lock::Except(std::string_view glob) const { return Except({glob}); }

Lock Lock::Except(std::initializer_list<std::string_view> globs) const {
  return detail::ViewOf(*this, detail::PickExcept(names(), globs));
}

Lock Lock::Except(const std::vector<std::string>& globs) const {
  return detail::ViewOf(*this, detail::PickExcept(names(), detail::GlobsOf(globs)));
}

Lock Lock::StripPrefixes(std::vector<std::string> prefixes) const {
  return detail::ViewOf(*this, detail::PickStripped(names(), prefixes));
}

Lock Lock::Renamed(std::function<std::string(const std::string&)> rename) const {
  return detail::ViewOf(*this, detail::PickRenamed(names(), rename));
}

Lock Lock::SharedWith(const Checkpoint& other) const {
  return detail::ViewOf(*this, detail::PickShared(names(), other.names()));
}

Lock Lock::SharedWith(const Lock& other) const {
  return detail::ViewOf(*this, detail::PickShared(names(), other.names()));
}

std::ostream& operator<<(std::ostream& out, const Lock& lock) {
  const auto& data = detail::LockAccess::Data(lock);
  if (!data) return out << "a Lock that holds nothing";
  out << detail::LockText(lock);
  if (data->path) out << " (lock, " << detail::Count(std::ssize(data->names), "tensor") << ")";
  return out;
}

}  // namespace ckptest
