#include "tensor/scan.h"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "dtypes/dtype_table.h"
#include "io/float_environment.h"
#include "io/parallel.h"
#include "io/read_ahead.h"
#include "io/read_watch.h"
#include "tensor/chunk_reader.h"
#include "tensor/data.h"
#include "tensor/sample.h"
#include "tensor/values.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Two chunks of this size are still in the L2 cache when the kernel that read them returns.
constexpr std::int64_t kChunkBytes = 128 << 10;
constexpr std::int64_t kChunksPerSegment = 32;
// The plans of a batch are still in the cache when they are finished.
constexpr std::size_t kGroupsPerBatch = 1024;
constexpr std::size_t kInputsOfLargeGroup = 8;
// Starting a thread takes about as long as measuring this many values.
constexpr std::int64_t kValuesPerThread = 1 << 17;
constexpr std::int64_t kValuesPerBundle = 1 << 19;
// A task may be a whole tensor, so what is fetched ahead for it is let go in steps.
constexpr std::int64_t kMostValuesPerStep = 1 << 21;

std::int64_t ChunkValuesOf(const std::vector<Tensor>& inputs) {
  std::int64_t values = kChunkAlignment;
  const auto doubled_fits = [&](const Tensor& input) {
    return Info(input.dtype()).BytesOf(2 * values) <= kChunkBytes;
  };
  while (std::all_of(inputs.begin(), inputs.end(), doubled_fits)) values *= 2;
  return values;
}

// Empty if the job reads everything, as it must where a gap would save nothing or spoil a hash.
std::vector<ValueRange> SampleOfJob(const ErasedJob& job) {
  if (job.sample == 1 || !job.merges() || PatternOver(job.inputs(), DType::kU8).sequential)
    return {};
  return SampleOf(job.inputs()[0], job.sample);
}

// A job's own chunks and segments, which are the same whatever it is read beside.
struct CutJob {
  std::unique_ptr<ErasedJob> job;
  std::int64_t chunk_values;
  std::int64_t segment_values;
  std::size_t first_place;  // Where its inputs begin in JobGroup::places.
  std::int64_t merged_segments = 0;
  std::map<std::int64_t, std::unique_ptr<ErasedJob::Partial>> waiting = {};
};

// Jobs that are fed from the same reads, cut into tasks of whole segments. All of these lengths
// are powers of two or the whole size, so the longest holds a whole number of each of the others.
// In a sample, each run is one task and one segment.
class JobGroup {
 public:
  JobGroup(std::int64_t values, std::vector<ValueRange> runs)
      : size(values), sample(std::move(runs)) {
    for (const ValueRange& run : sample) longest_run_ = std::max(longest_run_, run.end - run.begin);
  }

  void Add(std::unique_ptr<ErasedJob> job) {
    const std::vector<Tensor>& inputs = job->inputs();
    const std::size_t first_place = places.size();
    for (const Tensor& input : inputs) {
      places.push_back(reads.Add(OperandOf(input)));
      if (input.size() != size) {
        throw UsageError(Cat("cannot pair ", Count(size, "value"), " with ", Count(input.size())));
      }
      holds_values = holds_values || DataOf(input).made_on_demand;
    }
    // With one byte for each value, the pattern's bytes are values.
    const ReadPattern pattern = PatternOver(inputs, DType::kU8);
    const std::int64_t chunk_values = ChunkValuesOf(inputs);
    const std::int64_t segment_values = job->merges() ? chunk_values * kChunksPerSegment : size;
    read_values = std::max(read_values, chunk_values);
    task_values =
        std::max({task_values, segment_values, pattern.sequential ? size : pattern.task_bytes});
    jobs.push_back({std::move(job), chunk_values, segment_values, first_place});
  }

  std::size_t task_count() const {
    return sample.empty() ? (size + task_values - 1) / task_values : sample.size();
  }

  ValueRange RangeOfTask(std::int64_t task) const {
    if (!sample.empty()) return sample[task];
    return {task * task_values, std::min(size, (task + 1) * task_values)};
  }

  std::int64_t steps_per_task() const {
    return ((sample.empty() ? task_values : longest_run_) - 1) / kMostValuesPerStep + 1;
  }

  // The last steps of a short task are empty.
  ValueRange RangeOfStep(std::int64_t step) const {
    const ValueRange task = RangeOfTask(step / steps_per_task());
    const std::int64_t begin = task.begin + step % steps_per_task() * kMostValuesPerStep;
    return {std::min(begin, task.end), std::min(begin + kMostValuesPerStep, task.end)};
  }

  // Segments are merged in order; one that ends early waits for those before it.
  void Deliver(CutJob& cut, std::int64_t number, std::unique_ptr<ErasedJob::Partial> segment) {
    const std::lock_guard lock(mutex_);
    if (number != cut.merged_segments) {
      cut.waiting.emplace(number, std::move(segment));
      return;
    }
    while (segment) {
      cut.job->MergeSegment(*segment);
      auto next = cut.waiting.extract(++cut.merged_segments);
      segment = next ? std::move(next.mapped()) : nullptr;
    }
  }

  const std::int64_t size;
  const std::vector<ValueRange> sample;
  std::int64_t read_values = 0;
  std::int64_t task_values = 1;
  std::size_t first_step = 0;  // Among those of its batch.
  bool holds_values = false;
  std::vector<CutJob> jobs;
  ReadList reads;
  std::vector<std::size_t> places;  // In `reads`, of each input of each job.

 private:
  std::int64_t longest_run_ = 0;
  std::mutex mutex_;
};

// One thread's cursors and buffers. Aligned, so that no two share a cache line.
class alignas(64) ScanWorker {
 public:
  void RunTask(JobGroup& group, std::int64_t task, int worker, ReadAhead& ahead) {
    const std::int64_t steps = group.steps_per_task();
    for (std::int64_t step = task * steps; step < (task + 1) * steps; ++step) {
      ahead.Run(group.first_step + step, [&] { RunStep(group, group.RangeOfStep(step), worker); });
    }
    for (std::size_t i = 0; !group.sample.empty() && i < group.jobs.size(); ++i) {
      group.Deliver(group.jobs[i], task, std::exchange(segments_[i], nullptr));
    }
  }

 private:
  void RunStep(JobGroup& group, ValueRange range, int worker) {
    if (&group != std::exchange(current_, &group)) reader_.Open(group.reads);
    segments_.resize(group.jobs.size());
    for (std::int64_t at = range.begin; at < range.end; at += group.read_values) {
      const std::int64_t end = std::min(range.end, at + group.read_values);
      reader_.Read(at, end - at);
      for (std::size_t i = 0; i < group.jobs.size(); ++i) Feed(i, at, end, worker);
    }
  }

  // Gives a job the values that were just read, in its own chunks.
  void Feed(std::size_t index, std::int64_t begin, std::int64_t end, int worker) {
    CutJob& cut = current_->jobs[index];
    std::unique_ptr<ErasedJob::Partial>& segment = segments_[index];
    bytes_.resize(cut.job->inputs().size());
    for (std::int64_t at = begin; at < end; at += cut.chunk_values) {
      const std::int64_t count = std::min(cut.chunk_values, end - at);
      for (std::size_t i = 0; i < bytes_.size(); ++i) {
        bytes_[i] = reader_.BytesAt(current_->places[cut.first_place + i], at - begin, count);
      }
      if (!segment) segment = cut.job->StartSegment();
      segment->Absorb({at, count, bytes_, worker});
      if (current_->sample.empty() &&
          ((at + count) % cut.segment_values == 0 || at + count == current_->size)) {
        current_->Deliver(cut, at / cut.segment_values, std::exchange(segment, nullptr));
      }
    }
  }

  JobGroup* current_ = nullptr;
  ChunkReader reader_;
  std::vector<std::unique_ptr<ErasedJob::Partial>> segments_;  // The open one of each job.
  std::vector<std::span<const std::byte>> bytes_;
};

class Batch {
 public:
  // Jobs that were planned together, and are of one size, become one group. Each operand takes a
  // buffer, so a large group takes only the jobs that share one with it.
  void Add(Jobs& planned) {
    const std::size_t first_group = groups_.size();
    const auto group_of = [&](const ErasedJob& job) -> JobGroup& {
      const std::int64_t size = job.inputs().at(0).size();
      const Operand first = OperandOf(job.inputs()[0]);
      std::vector<ValueRange> sample = SampleOfJob(job);
      const auto is_alike = [&](const JobGroup& group) {
        return group.size == size && group.sample == sample;
      };
      for (std::size_t i = first_group; i < groups_.size(); ++i) {
        if (is_alike(groups_[i]) && groups_[i].reads.Contains(first)) return groups_[i];
      }
      const bool fits = groups_.size() > first_group && is_alike(groups_.back()) &&
                        groups_.back().places.size() < kInputsOfLargeGroup;
      return fits ? groups_.back() : groups_.emplace_back(size, std::move(sample));
    };
    for (std::unique_ptr<ErasedJob>& job : planned.needed) {
      JobGroup& group = group_of(*job);
      group.Add(std::move(job));
      holds_values_ = holds_values_ || group.holds_values;
    }
    for (std::unique_ptr<ErasedJob>& rider : planned.riders) {
      for (std::size_t i = first_group; i < groups_.size(); ++i) {
        if (!groups_[i].sample.empty() || groups_[i].size != rider->inputs()[0].size() ||
            !groups_[i].reads.Contains(OperandOf(rider->inputs()[0])))
          continue;
        groups_[i].Add(std::move(rider));
        break;
      }
    }
    planned.needed.clear();
    planned.riders.clear();
  }

  // A tensor that was made on demand may hold its values, so only one is kept at a time.
  bool full() const { return holds_values_ || groups_.size() >= kGroupsPerBatch; }

  void Read() {
    if (groups_.empty()) return;
    std::vector<std::size_t> task_ends;
    std::int64_t work = 1;
    std::size_t steps = 0;
    for (JobGroup& group : groups_) {
      group.first_step = std::exchange(steps, steps + group.task_count() * group.steps_per_task());
      task_ends.push_back((task_ends.empty() ? 0 : task_ends.back()) + group.task_count());
      work += std::min<std::int64_t>(group.size, 1 << 30) + kChunkAlignment;
    }
    const auto threads =
        static_cast<int>(std::min<std::int64_t>(ThreadCount(), 1 + work / kValuesPerThread));

    ReadAhead ahead(steps, [&](std::size_t step, Forecast& forecast) { Foretell(step, forecast); });
    std::vector<ScanWorker> workers(threads);
    const auto run_task = [&](std::size_t task, int worker) {
      const auto end = std::upper_bound(task_ends.begin(), task_ends.end(), task);
      JobGroup& group = groups_[end - task_ends.begin()];
      workers[worker].RunTask(group, static_cast<std::int64_t>(task + group.task_count() - *end),
                              worker, ahead);
    };
    // Neighbours go to one thread, which spares them a fight over the counter and the file.
    const std::size_t tasks = task_ends.back();
    const std::size_t bundle = std::clamp<std::size_t>(
        std::min<std::size_t>(kValuesPerBundle * tasks / work, tasks / 8 / threads), 1,
        kGroupsPerBatch);
    const auto run_bundle = [&](std::size_t index, int worker) {
      for (std::size_t task = index * bundle; task < std::min(tasks, (index + 1) * bundle); ++task)
        run_task(task, worker);
    };
    ParallelFor((tasks + bundle - 1) / bundle, run_bundle, threads);
  }

  void Finish() {
    for (const JobGroup& group : groups_) {
      for (const CutJob& cut : group.jobs) cut.job->Finish();
    }
  }

 private:
  void Foretell(std::size_t step, Forecast& forecast) const {
    const JobGroup& group = *--std::ranges::upper_bound(groups_, step, {}, &JobGroup::first_step);
    const auto [begin, end] = group.RangeOfStep(static_cast<std::int64_t>(step - group.first_step));
    if (begin < end) group.reads.Foretell(begin, end - begin, forecast);
  }

  std::deque<JobGroup> groups_;
  bool holds_values_ = false;
};

}  // namespace

void RunJobs(std::size_t count, const std::function<void(std::size_t, Jobs&)>& plan) {
  const DefaultFloatEnvironment environment;
  WatchingReads([&] {
    Jobs planned;
    for (std::size_t next = 0; next < count;) {
      Batch batch;
      while (next < count && !batch.full()) {
        plan(next++, planned);
        batch.Add(planned);
      }
      WatchingReads([&] { batch.Read(); });
      batch.Finish();
    }
  });
}

}  // namespace ckptest::detail
