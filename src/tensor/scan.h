// The chunk loop, on which every measurement is built. It reads tensors on all threads in
// cache-sized chunks, and feeds them to accumulators:
//
//   struct CountBytes {
//     std::size_t bytes = 0;
//     void Absorb(const Chunk& chunk) { bytes += chunk.bytes[0].size(); }
//     void Merge(const CountBytes& later) { bytes += later.bytes; }
//   };
//   Scan<CountBytes>(
//       names.size(),
//       [&](std::size_t i) { return ScanJob<CountBytes>{{checkpoint.at(names[i])}, {}}; },
//       [&](std::size_t i, CountBytes& total) { sizes[i] = total.bytes; });
//
// A tensor is cut into segments of chunks. Each segment is absorbed, in order, by its own copy of
// the job's accumulator, and the copies are merged in order. The cuts depend on the dtypes alone,
// so results are the same bits for any thread count and file format.
//
// An accumulator without Merge (a hash) absorbs the whole tensor in order, and is never copied.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// The same range of values from each of a job's inputs, still in their own dtypes.
struct Chunk {
  std::int64_t first;  // A multiple of kChunkAlignment.
  std::int64_t count;  // Not 0. A multiple of kChunkAlignment, except at the tensor's end.
  std::span<const std::span<const std::byte>> bytes;  // Each starts on a 64-byte boundary.
  int worker;  // Below ThreadCount(), for tallies that are too large to copy for each segment.
};

inline constexpr std::int64_t kChunkAlignment = 8192;

template <class Accumulator>
struct ScanJob {
  std::vector<Tensor> inputs;  // Of equal size(). Unsupported ones throw ArtifactError.
  Accumulator accumulator;     // Having absorbed nothing.
};

// A job with its accumulator's type erased, so that the loop is compiled once.
class ErasedJob {
 public:
  class Partial {
   public:
    virtual ~Partial() = default;
    virtual void Absorb(const Chunk& chunk) = 0;
  };

  virtual ~ErasedJob() = default;
  virtual const std::vector<Tensor>& inputs() const = 0;
  virtual bool merges() const = 0;
  virtual std::unique_ptr<Partial> StartSegment() = 0;
  virtual void MergeSegment(Partial& next) = 0;
  virtual void Finish() = 0;
};

void RunJobs(std::size_t count, const std::function<std::unique_ptr<ErasedJob>(std::size_t)>& plan);

template <class Accumulator>
class TypedJob final : public ErasedJob {
 public:
  using Finisher = std::function<void(std::size_t, Accumulator&)>;

  TypedJob(ScanJob<Accumulator> job, std::size_t index, const Finisher& finish)
      : job_(std::move(job)), index_(index), finish_(finish) {}

  const std::vector<Tensor>& inputs() const override { return job_.inputs; }
  bool merges() const override { return kMerges; }

  std::unique_ptr<Partial> StartSegment() override {
    if constexpr (kMerges) {
      return std::make_unique<Segment>(job_.accumulator);
    } else {
      return std::make_unique<Segment>(std::move(job_.accumulator));
    }
  }

  void MergeSegment(Partial& next) override {
    Accumulator& later = static_cast<Segment&>(next).accumulator;
    if (!total_) {
      total_.emplace(std::move(later));
    } else if constexpr (kMerges) {
      total_->Merge(later);
    }
  }

  void Finish() override { finish_(index_, total_ ? *total_ : job_.accumulator); }

 private:
  static constexpr bool kMerges = requires(Accumulator & a) { a.Merge(a); };

  struct Segment final : Partial {
    explicit Segment(Accumulator start) : accumulator(std::move(start)) {}
    void Absorb(const Chunk& chunk) override { accumulator.Absorb(chunk); }
    Accumulator accumulator;
  };

  ScanJob<Accumulator> job_;
  std::optional<Accumulator> total_;
  std::size_t index_;
  const Finisher& finish_;
};

// Calls plan(i) for each i below `count`, and finish(i, total) unless the plan was nullopt. Both
// run on the calling thread, in order of i, a bounded batch at a time; both may scan other tensors.
template <class Accumulator>
void Scan(std::size_t count,
          const std::function<std::optional<ScanJob<Accumulator>>(std::size_t)>& plan,
          const std::function<void(std::size_t, Accumulator&)>& finish) {
  RunJobs(count, [&](std::size_t index) -> std::unique_ptr<ErasedJob> {
    std::optional<ScanJob<Accumulator>> job = plan(index);
    if (!job) return nullptr;
    return std::make_unique<TypedJob<Accumulator>>(std::move(*job), index, finish);
  });
}

// One accumulator for each tensor, in name order. `start` makes it from the tensor.
template <class Accumulator>
std::vector<Accumulator> ScanEach(const Checkpoint& checkpoint,
                                  const std::function<Accumulator(const Tensor&)>& start) {
  const std::vector<std::string> names = checkpoint.names();
  std::vector<Accumulator> totals;
  totals.reserve(names.size());
  Scan<Accumulator>(
      names.size(),
      [&](std::size_t i) {
        const Tensor tensor = checkpoint.at(names[i]);
        return ScanJob<Accumulator>{{tensor}, start(tensor)};
      },
      [&](std::size_t, Accumulator& total) { totals.push_back(std::move(total)); });
  return totals;
}

template <class Accumulator>
Accumulator ScanOne(std::vector<Tensor> inputs, Accumulator accumulator) {
  std::optional<Accumulator> result;
  Scan<Accumulator>(
      1,
      [&](std::size_t) {
        return ScanJob<Accumulator>{std::move(inputs), std::move(accumulator)};
      },
      [&](std::size_t, Accumulator& total) { result.emplace(std::move(total)); });
  return std::move(result).value();
}

}  // namespace ckptest::detail
