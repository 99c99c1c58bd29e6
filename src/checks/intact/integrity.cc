#include "checks/intact/integrity.h"

#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <span>
#include <utility>

#include "io/parallel.h"
#include "io/read_watch.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kCrcBufferBytes = 128 << 10;
constexpr std::int64_t kCrcTaskBytes = 8 << 20;

// A range of the bytes that one checksum covers.
struct CrcTask {
  const StoredChecksum* stored;
  std::int64_t begin;
  std::int64_t end;
  std::uint32_t crc = 0;
  std::string unreadable = {};
};

std::vector<CrcTask> PlanCrcTasks(const std::vector<StoredChecksum>& checksums) {
  std::vector<CrcTask> tasks;
  for (const StoredChecksum& stored : checksums) {
    const std::int64_t size = stored.bytes->size();
    const std::int64_t step = stored.bytes->pattern().sequential ? size : kCrcTaskBytes;
    std::int64_t begin = 0;
    do {
      tasks.push_back({&stored, begin, std::min(begin + step, size)});
      begin += step;
    } while (begin < size);
  }
  return tasks;
}

void RunCrcTask(CrcTask& task, std::vector<std::byte>& buffer) {
  buffer.resize(kCrcBufferBytes);
  try {
    const std::unique_ptr<ByteCursor> cursor = task.stored->bytes->OpenCursor();
    for (std::int64_t at = task.begin; at < task.end; at += kCrcBufferBytes) {
      const auto piece = std::span(buffer).first(std::min(kCrcBufferBytes, task.end - at));
      cursor->Read(at, piece);
      task.crc = libdeflate_crc32(task.crc, piece.data(), piece.size());
    }
  } catch (const IoError&) {
    throw;
  } catch (const ArtifactError& error) {
    // A stream that does not inflate is damage found. A file that cannot be read is no verdict.
    if (!task.stored->bytes->pattern().sequential) throw;
    task.unreadable = error.what();
  }
}

std::vector<WrongChecksum> FindWrongChecksums(const std::vector<StoredChecksum>& checksums) {
  std::vector<CrcTask> tasks = PlanCrcTasks(checksums);
  std::vector<std::vector<std::byte>> buffers(ThreadCount());
  ParallelFor(tasks.size(),
              [&](std::size_t i, int worker) { RunCrcTask(tasks[i], buffers[worker]); });

  std::vector<WrongChecksum> wrong;
  std::uint32_t crc = 0;
  for (const CrcTask& task : tasks) {
    crc = task.begin == 0 ? task.crc : crc32_combine(crc, task.crc, task.end - task.begin);
    const bool is_last = task.end == task.stored->bytes->size();
    if (is_last && (crc != task.stored->crc32 || !task.unreadable.empty())) {
      wrong.push_back({*task.stored, crc, task.unreadable});
    }
  }
  return wrong;
}

// A MapTensors callback can bring in tensors from files that the checkpoint has never heard of.
std::vector<std::shared_ptr<const Artifact>> ArtifactsBehind(const CheckpointData& checkpoint) {
  std::vector<std::shared_ptr<const Artifact>> artifacts;
  const auto add = [&](const std::shared_ptr<const Artifact>& artifact) {
    const auto is_same = [&](const auto& known) {
      return known == artifact || known->files == artifact->files;
    };
    if (artifact && std::none_of(artifacts.begin(), artifacts.end(), is_same)) {
      artifacts.push_back(artifact);
    }
  };
  for (const auto& artifact : checkpoint.artifacts) add(artifact);
  for (const CheckpointEntry& entry : checkpoint.entries) {
    const Tensor tensor = entry.Resolve();
    if (const auto& origin = DataOf(tensor).origin) add(origin->artifact);
  }
  return artifacts;
}

}  // namespace

std::vector<ArtifactIntegrity> CheckIntegrity(const Checkpoint& checkpoint) {
  std::vector<ArtifactIntegrity> results;
  for (const auto& artifact : ArtifactsBehind(DataOf(checkpoint))) {
    artifact->RequireCurrent();
    const auto checksums =
        artifact->checksums ? artifact->checksums() : std::vector<StoredChecksum>();
    results.push_back({artifact, std::ssize(checksums),
                       WatchingReads([&] { return FindWrongChecksums(checksums); })});
  }
  return results;
}

}  // namespace ckptest::detail
