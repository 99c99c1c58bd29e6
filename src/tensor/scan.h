// The chunk loop, on which every measurement is built. It reads tensors on all threads in
// cache-sized chunks, and feeds them to accumulators:
//
//   struct CountBytes {
//     std::size_t bytes = 0;
//     void Absorb(const Chunk& chunk) { bytes += chunk.bytes[0].size(); }
//     void Merge(const CountBytes& later) { bytes += later.bytes; }
//   };
//   RunJobs(names.size(), [&](std::size_t i, Jobs& jobs) {
//     jobs.Add({checkpoint.at(names[i])}, CountBytes(),
//              [&, i](CountBytes& total) { sizes[i] = total.bytes; });
//   });
//
// A tensor is cut into segments of chunks. Each segment is absorbed, in order, by its own copy of
// the job's accumulator, and the copies are merged in order. The cuts depend on the dtypes alone,
// so results are the same bits for any thread count and file format, and beside any other job.
//
// An accumulator without Merge (a hash) absorbs the whole tensor in order, and is never copied.
//
// A job may ask for a sample (tensor/sample.h). Each run of that is a segment, and the chunks keep
// their places in the tensor.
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

  double sample = 1;
};

template <class Accumulator, class Finisher>
class TypedJob final : public ErasedJob {
 public:
  TypedJob(std::vector<Tensor> inputs, Accumulator empty, Finisher finish)
      : inputs_(std::move(inputs)), empty_(std::move(empty)), finish_(std::move(finish)) {}

  const std::vector<Tensor>& inputs() const override { return inputs_; }
  bool merges() const override { return kMerges; }

  std::unique_ptr<Partial> StartSegment() override {
    if constexpr (kMerges) {
      return std::make_unique<Segment>(empty_);
    } else {
      return std::make_unique<Segment>(std::move(empty_));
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

  void Finish() override { finish_(total_ ? *total_ : empty_); }

 private:
  static constexpr bool kMerges = requires(Accumulator & a) { a.Merge(a); };

  struct Segment final : Partial {
    explicit Segment(Accumulator start) : accumulator(std::move(start)) {}
    void Absorb(const Chunk& chunk) override { accumulator.Absorb(chunk); }
    Accumulator accumulator;
  };

  std::vector<Tensor> inputs_;
  Accumulator empty_;
  std::optional<Accumulator> total_;
  Finisher finish_;
};

// What is wanted of one tensor. The jobs share their reads.
struct Jobs {
  // The inputs are of equal size(); an unsupported one throws ArtifactError. `empty` has absorbed
  // nothing, and `finish` is given the accumulator that has absorbed it all.
  template <class Accumulator, class Finisher>
  void Add(std::vector<Tensor> inputs, Accumulator empty, Finisher finish) {
    needed.push_back(std::make_unique<TypedJob<Accumulator, Finisher>>(
        std::move(inputs), std::move(empty), std::move(finish)));
    needed.back()->sample = sample;
  }

  // The same for a job that is dropped, unfinished, unless another reads all of its input.
  template <class Accumulator, class Finisher>
  void AddRider(const Tensor& input, Accumulator empty, Finisher finish) {
    riders.push_back(std::make_unique<TypedJob<Accumulator, Finisher>>(
        std::vector{input}, std::move(empty), std::move(finish)));
  }

  bool is_shared = false;  // Several checks plan here, so one that reads by itself reads twice.
  double sample = 1;       // The share of each large matrix that the jobs to be added will read.
  std::vector<std::unique_ptr<ErasedJob>> needed;
  std::vector<std::unique_ptr<ErasedJob>> riders;
};

// Calls plan(i, jobs) for each i below `count`, and runs the jobs. Planning and finishing happen on
// the calling thread, in order of i, a bounded batch at a time; both may scan other tensors.
void RunJobs(std::size_t count, const std::function<void(std::size_t, Jobs&)>& plan);

// One accumulator for each tensor, in name order. `start` makes it from the tensor.
template <class Accumulator>
std::vector<Accumulator> ScanEach(const Checkpoint& checkpoint,
                                  const std::function<Accumulator(const Tensor&)>& start) {
  const std::vector<std::string> names = checkpoint.names();
  std::vector<Accumulator> totals;
  totals.reserve(names.size());
  RunJobs(names.size(), [&](std::size_t i, Jobs& jobs) {
    const Tensor tensor = checkpoint.at(names[i]);
    jobs.Add({tensor}, start(tensor),
             [&](Accumulator& total) { totals.push_back(std::move(total)); });
  });
  return totals;
}

template <class Accumulator>
Accumulator ScanOne(std::vector<Tensor> inputs, Accumulator accumulator, double sample = 1) {
  std::optional<Accumulator> result;
  RunJobs(1, [&](std::size_t, Jobs& jobs) {
    jobs.sample = sample;
    jobs.Add(std::move(inputs), std::move(accumulator),
             [&](Accumulator& total) { result.emplace(std::move(total)); });
  });
  return std::move(result).value();
}

}  // namespace ckptest::detail
