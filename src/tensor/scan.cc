#include "tensor/scan.h"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "dtypes/dtype_table.h"
#include "io/parallel.h"
#include "io/read_watch.h"
#include "io/scratch_buffer.h"
#include "tensor/data.h"
#include "tensor/values.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Two chunks of this size are still in the L2 cache when the kernel that read them returns.
constexpr std::int64_t kChunkBytes = 128 << 10;
constexpr std::int64_t kChunksPerSegment = 32;
constexpr std::size_t kJobsPerBatch = 4096;
// Starting a thread takes about as long as measuring this many values.
constexpr std::int64_t kValuesPerThread = 1 << 17;

std::int64_t ChunkValuesOf(const std::vector<Tensor>& inputs) {
  std::int64_t values = kChunkAlignment;
  const auto doubled_fits = [&](const Tensor& input) {
    return Info(input.dtype()).BytesOf(2 * values) <= kChunkBytes;
  };
  while (std::all_of(inputs.begin(), inputs.end(), doubled_fits)) values *= 2;
  return values;
}

// A job, cut into tasks of whole segments.
class CutJob {
 public:
  explicit CutJob(std::unique_ptr<ErasedJob> job) : job_(std::move(job)) {
    const std::vector<Tensor>& inputs = job_->inputs();
    // With one byte for each value, the pattern's bytes are values.
    const ReadPattern pattern = PatternOver(inputs, DType::kU8);
    size = inputs.at(0).size();
    for (const Tensor& input : inputs) {
      if (input.size() != size) {
        throw UsageError(Cat("cannot pair ", Count(size, "value"), " with ", Count(input.size())));
      }
    }
    const std::int64_t whole = std::max<std::int64_t>(size, 1);
    chunk_values = ChunkValuesOf(inputs);
    segment_values = job_->merges() ? chunk_values * kChunksPerSegment : whole;
    task_values = std::max(segment_values, pattern.sequential ? whole : pattern.task_bytes);
  }

  ErasedJob& job() const { return *job_; }
  std::size_t task_count() const { return (size + task_values - 1) / task_values; }

  // Segments are merged in order; one that ends early waits for those before it.
  void Deliver(std::int64_t first, std::unique_ptr<ErasedJob::Partial> segment) {
    const std::lock_guard lock(mutex_);
    waiting_.emplace(first, std::move(segment));
    while (!waiting_.empty() && waiting_.begin()->first == merged_values_) {
      job_->MergeSegment(*waiting_.begin()->second);
      waiting_.erase(waiting_.begin());
      merged_values_ += segment_values;
    }
  }

  std::int64_t size = 0;
  std::int64_t chunk_values = 0;
  std::int64_t segment_values = 0;
  std::int64_t task_values = 0;

 private:
  std::unique_ptr<ErasedJob> job_;
  std::mutex mutex_;
  std::int64_t merged_values_ = 0;
  std::map<std::int64_t, std::unique_ptr<ErasedJob::Partial>> waiting_;
};

// One thread's cursors and buffers. Aligned, so that no two share a cache line.
class alignas(64) ScanWorker {
 public:
  void RunTask(CutJob& cut, std::int64_t task, int worker) {
    if (&cut != current_) Open(cut);
    const std::int64_t task_end = std::min(cut.size, (task + 1) * cut.task_values);
    for (std::int64_t first = task * cut.task_values; first < task_end;
         first += cut.segment_values) {
      std::unique_ptr<ErasedJob::Partial> segment = cut.job().StartSegment();
      const std::int64_t end = std::min(task_end, first + cut.segment_values);
      for (std::int64_t at = first; at < end; at += cut.chunk_values) {
        segment->Absorb(ReadChunk(at, std::min(cut.chunk_values, end - at), worker));
      }
      cut.Deliver(first, std::move(segment));
    }
  }

 private:
  void Open(const CutJob& cut) {
    cursors_.clear();
    for (const Tensor& input : cut.job().inputs()) cursors_.push_back(BytesOf(input)->OpenCursor());
    buffers_.resize(std::max(buffers_.size(), cursors_.size()));
    bytes_.resize(cursors_.size());
    current_ = &cut;
  }

  Chunk ReadChunk(std::int64_t first, std::int64_t count, int worker) {
    for (std::size_t i = 0; i < cursors_.size(); ++i) {
      const DTypeInfo& info = Info(current_->job().inputs()[i].dtype());
      const std::span<std::byte> buffer = buffers_[i].Reserve(info.BytesOf(count));
      cursors_[i]->Read(info.BytesOf(first), buffer);
      bytes_[i] = buffer;
    }
    return {first, count, bytes_, worker};
  }

  const CutJob* current_ = nullptr;
  std::vector<std::unique_ptr<ByteCursor>> cursors_;
  std::vector<ScratchBuffer> buffers_;
  std::vector<std::span<const std::byte>> bytes_;
};

void RunBatch(std::deque<CutJob>& batch) {
  std::vector<std::size_t> task_ends;
  std::int64_t work = 1;
  for (const CutJob& cut : batch) {
    task_ends.push_back((task_ends.empty() ? 0 : task_ends.back()) + cut.task_count());
    work += std::min<std::int64_t>(cut.size, 1 << 30) + kChunkAlignment;
  }
  if (batch.empty()) return;
  const auto threads =
      static_cast<int>(std::min<std::int64_t>(ThreadCount(), 1 + work / kValuesPerThread));

  std::vector<ScanWorker> workers(threads);
  const auto run_task = [&](std::size_t task, int worker) {
    const auto end = std::upper_bound(task_ends.begin(), task_ends.end(), task);
    CutJob& cut = batch[end - task_ends.begin()];
    workers[worker].RunTask(cut, static_cast<std::int64_t>(task + cut.task_count() - *end), worker);
  };
  ParallelFor(task_ends.back(), run_task, threads);
}

}  // namespace

void RunJobs(std::size_t count,
             const std::function<std::unique_ptr<ErasedJob>(std::size_t)>& plan) {
  WatchingReads([&] {
    for (std::size_t next = 0; next < count;) {
      std::deque<CutJob> batch;
      // A tensor that was made on demand may hold its values, so it ends the batch.
      const std::uint64_t made = TensorsMadeOnThisThread();
      while (next < count && batch.size() < kJobsPerBatch && TensorsMadeOnThisThread() == made) {
        if (std::unique_ptr<ErasedJob> job = plan(next++)) batch.emplace_back(std::move(job));
      }
      WatchingReads([&] { RunBatch(batch); });
      for (const CutJob& cut : batch) cut.job().Finish();
    }
  });
}

}  // namespace ckptest::detail
