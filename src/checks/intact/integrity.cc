#include "checks/intact/integrity.h"

#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <span>
#include <utility>

#include "io/parallel.h"
#include "io/read_ahead.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kCrcBufferBytes = 128 << 10;
constexpr std::int64_t kCrcTaskBytes = 8 << 20;
constexpr std::int64_t kLongestMemberHeader = 4096;  // Before the values of a .npy member.

// A range of the bytes that one checksum covers.
struct CrcTask {
  const StoredChecksum* stored;
  std::int64_t begin;
  std::int64_t end;
  Crc crc = {};
  std::string unreadable = {};
};

void RunCrcTask(CrcTask& task, std::vector<std::byte>& buffer) {
  buffer.resize(kCrcBufferBytes);
  try {
    const std::unique_ptr<ByteCursor> cursor = task.stored->bytes->OpenCursor();
    for (std::int64_t at = task.begin; at < task.end; at += kCrcBufferBytes) {
      const auto piece = std::span(buffer).first(std::min(kCrcBufferBytes, task.end - at));
      cursor->Read(at, piece);
      task.crc.Add(piece);
    }
  } catch (const IoError&) {
    throw;
  } catch (const ArtifactError& error) {
    // A stream that does not inflate is damage found.
    if (!task.stored->bytes->pattern().sequential) throw;
    task.unreadable = error.what();
  }
}

// Whether the member is one of its tensors, perhaps after a header, and has the stored CRC. If it
// is made up in any other way the CRC does not come out, and the member is read like the rest.
bool IsVouchedFor(const StoredChecksum& stored, const std::map<std::string, Crc>& tensor_crcs) {
  return std::ranges::any_of(stored.tensors, [&](const std::string& name) {
    const auto tensor = tensor_crcs.find(name);
    if (tensor == tensor_crcs.end()) return false;
    CrcTask header = {&stored, 0, stored.bytes->size() - tensor->second.bytes};
    if (header.end < 0 || header.end > kLongestMemberHeader) return false;
    if (std::vector<std::byte> buffer; header.end > 0) RunCrcTask(header, buffer);
    header.crc.Merge(tensor->second);
    return header.unreadable.empty() && header.crc.value == stored.crc32;
  });
}

std::vector<WrongChecksum> FindWrongChecksums(const std::vector<StoredChecksum>& checksums,
                                              const std::map<std::string, Crc>& tensor_crcs) {
  std::vector<CrcTask> tasks;
  for (const StoredChecksum& stored : checksums) {
    if (IsVouchedFor(stored, tensor_crcs)) continue;
    const std::int64_t size = stored.bytes->size();
    const std::int64_t step = stored.bytes->pattern().sequential ? size : kCrcTaskBytes;
    std::int64_t begin = 0;
    do {
      tasks.push_back({&stored, begin, std::min(begin + step, size)});
      begin += step;
    } while (begin < size);
  }
  std::vector<std::vector<std::byte>> buffers(ThreadCount());
  ReadAhead ahead(tasks.size(), [&](std::size_t i, Forecast& forecast) {
    const CrcTask& task = tasks[i];
    if (task.end > 0) task.stored->bytes->Foretell(task.begin, task.end - task.begin, forecast);
  });
  ParallelFor(tasks.size(), [&](std::size_t i, int worker) {
    ahead.Run(i, [&] { RunCrcTask(tasks[i], buffers[worker]); });
  });

  std::vector<WrongChecksum> wrong;
  Crc member;
  for (const CrcTask& task : tasks) {
    if (task.begin == 0) member = {};
    member.Merge(task.crc);
    const bool is_last = task.end == task.stored->bytes->size();
    if (is_last && (member.value != task.stored->crc32 || !task.unreadable.empty())) {
      wrong.push_back({*task.stored, member.value, task.unreadable});
    }
  }
  return wrong;
}

}  // namespace

void Crc::Add(std::span<const std::byte> more) {
  value = libdeflate_crc32(value, more.data(), more.size());
  bytes += std::ssize(more);
}

void Crc::Merge(const Crc& later) {
  value = bytes == 0 ? later.value : crc32_combine(value, later.value, later.bytes);
  bytes += later.bytes;
}

IntegrityChecker::IntegrityChecker(const Checkpoint& checkpoint, Checksums wanted)
    : wanted_(wanted) {
  for (const auto& artifact : DataOf(checkpoint).artifacts) PlaceOf(artifact);
}

void IntegrityChecker::Plan(const PassEntry& entry, Jobs& jobs) {
  const TensorData& data = DataOf(entry.tensor());
  if (!data.origin || !data.origin->artifact) return;
  // A MapTensors callback can bring in tensors from files that the checkpoint has never heard of.
  const std::size_t place = PlaceOf(data.origin->artifact);
  if (wanted_ == Checksums::kOfOwnTensors) artifacts_[place].own_tensors.insert(data.origin->name);
  if (!data.origin->artifact->checksums || !data.origin->as_stored || !data.bytes || data.layout)
    return;
  jobs.AddRider(entry.tensor(), Crc(), [this, place, name = data.origin->name](const Crc& crc) {
    artifacts_[place].tensor_crcs.emplace(name, crc);
  });
}

std::vector<ArtifactIntegrity> IntegrityChecker::Finish() const {
  std::vector<ArtifactIntegrity> results;
  for (const Known& known : artifacts_) {
    const auto& artifact = known.artifact;
    artifact->RequireCurrent();
    auto checksums = artifact->checksums ? artifact->checksums() : std::vector<StoredChecksum>();
    const auto unchecked = static_cast<std::int64_t>(std::erase_if(
        checksums, [&](const StoredChecksum& stored) { return !Wants(stored, known); }));
    results.push_back({artifact, std::ssize(checksums), unchecked,
                       FindWrongChecksums(checksums, known.tensor_crcs), artifact->flaws});
    if (!artifact->find_flaws || wanted_ == Checksums::kNone) continue;
    for (std::string& flaw : artifact->find_flaws())
      results.back().flaws.push_back(std::move(flaw));
  }
  return results;
}

bool IntegrityChecker::Wants(const StoredChecksum& stored, const Known& known) const {
  const auto is_own = [&](const std::string& name) { return known.own_tensors.contains(name); };
  if (wanted_ != Checksums::kOfOwnTensors) return wanted_ == Checksums::kAll;
  return stored.tensors.empty() || std::ranges::any_of(stored.tensors, is_own);
}

std::size_t IntegrityChecker::PlaceOf(const std::shared_ptr<const Artifact>& artifact) {
  const auto known = std::ranges::find(artifacts_, artifact, &Known::artifact);
  if (known != artifacts_.end()) return known - artifacts_.begin();
  artifacts_.push_back({artifact});
  return artifacts_.size() - 1;
}

}  // namespace ckptest::detail
