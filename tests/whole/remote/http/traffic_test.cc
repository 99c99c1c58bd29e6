// What is fetched: each byte once, in few requests, and nothing that is not wanted.

#include <thread>

#include "ckptest/lock.h"
#include "ckptest/matchers/lock.h"
#include "diagnosis/sampler.h"
#include "io/distant_file.h"
#include "io/fetch_plan.h"
#include "io/parallel.h"
#include "io/read_ahead.h"
#include "served_files.h"

namespace ckptest::test {
namespace {

using RemoteTraffic = ServedFiles;

TEST_F(RemoteTraffic, OpeningFetchesHeadersOnly) {
  Checkpoint::Open("hf://me/files");
  EXPECT_EQ(hub_.TakeTraffic().file_bytes, detail::DistantFile::kShortestFetch);
}

TEST_F(RemoteTraffic, SmallNeighboursShareARequest) {
  dir_.Write("model.safetensors", ModelBytes(500, 1));
  const Lock lock = Lock::Of(Checkpoint::Open(local_));
  const Checkpoint remote = Checkpoint::Open(on_hub_);
  hub_.TakeTraffic();
  EXPECT_THAT(remote, MatchesLock(lock));
  const Traffic traffic = hub_.TakeTraffic();
  EXPECT_EQ(traffic.of_web.size(), 1);
  EXPECT_EQ(traffic.file_bytes, 500 * 1024);
}

TEST_F(RemoteTraffic, AViewFetchesWhatItShowsInFewRequests) {
  dir_.Write("model.safetensors", ModelBytes(2, 1024));
  const Tensor local = Checkpoint::Open(local_).at("t1");
  const Tensor remote = Checkpoint::Open(on_hub_).at("t1");
  const auto expect = [&](Tensor (*view)(const Tensor&), std::size_t requests, std::int64_t rows) {
    hub_.TakeTraffic();
    EXPECT_EQ(Sha256(view(remote)), Sha256(view(local)));
    const Traffic traffic = hub_.TakeTraffic();
    EXPECT_EQ(traffic.of_web.size(), requests);
    EXPECT_NEAR(traffic.file_bytes, rows * 1024, 1024);
  };
  expect([](const Tensor& t) { return t.Transposed(); }, 1, 1024);
  expect(
      [](const Tensor& t) {
        return t.Reshaped({8, 2, 64, -1}).Permuted({0, 2, 1, 3});
      },
      1, 1024);
  expect([](const Tensor& t) { return t.Reshaped({4, 256, -1}).Slice(1, 0, 8); }, 4, 32);
  expect(
      [](const Tensor& t) {
        return JoinRows(1, {t.Slice(0, 900, 910), t.Slice(0, 5, 15)});
      },
      2, 20);
  expect([](const Tensor& t) { return 2.0 * t.Slice(0, 100, 150).Cast(DType::kF32); }, 1, 50);
}

TEST_F(RemoteTraffic, ScatteredValuesShareRequests) {
  dir_.Write("model.safetensors", ModelBytes(2, 1024));
  const detail::Positions positions = detail::SpreadRuns({0, 1 << 20}, 64, 1);
  detail::Sampler remote(Checkpoint::Open(on_hub_).at("t1"));
  hub_.TakeTraffic();
  EXPECT_EQ(remote.At(positions), detail::Sampler(Checkpoint::Open(local_).at("t1")).At(positions));
  EXPECT_LE(hub_.TakeTraffic().of_web.size(), 2);
}

TEST_F(RemoteTraffic, SeveralThreadsReadAtOnce) {
  const std::string expected = DigestAt(local_);
  std::vector<std::thread> threads;
  for (const std::string& url : {on_hub_, on_hub_, on_web_, on_web_}) {
    threads.emplace_back([&, url] { EXPECT_EQ(DigestAt(url), expected); });
  }
  for (std::thread& thread : threads) thread.join();
}

// Each byte is the number of the mebibyte that it lies in.
class CountedFile final : public detail::DistantFile {
 public:
  const Path& path() const override { return path_; }
  std::int64_t size() const override { return std::int64_t{1} << 40; }
  void RequireUnchanged() const override {}

  void Fetch(std::int64_t offset, std::span<std::byte> out,
             const std::atomic<bool>*) const override {
    if (offset >= fails_from) detail::ThrowIoError(path_, "is down");
    fetched += std::ssize(out);
    for (std::int64_t at = -offset & 0xfffff; at < std::ssize(out); at += 1 << 20) {
      out[at] = static_cast<std::byte>((offset + at) >> 20);
    }
  }

  std::int64_t fails_from = size();
  mutable std::atomic<std::int64_t> fetched = 0;

 private:
  Path path_ = "counted";
};

constexpr std::int64_t kMiB = 1 << 20;

// Three workers take 100 MiB each, as they do with three large tensors to hash.
void ReadInLongTasks(const CountedFile& file, const std::function<void(std::int64_t)>& after) {
  detail::ReadAhead ahead(300, [&](std::size_t step, detail::Forecast& forecast) {
    file.Foretell(static_cast<std::int64_t>(step) * kMiB, kMiB, forecast);
  });
  const detail::ThreadLimit threads(3);
  detail::ParallelFor(3, [&](std::int64_t task, int) {
    for (std::int64_t step = 100 * task; step < 100 * (task + 1); ++step) {
      ahead.Run(step, [&] {
        EXPECT_EQ(detail::ReadString(file, step * kMiB, 1)[0], static_cast<char>(step));
        after(step);
      });
    }
  });
}

TEST(ReadAhead, StaysABoundedWayAheadAndFetchesEachByteOnce) {
  const CountedFile file;
  ReadInLongTasks(file, [&](std::int64_t step) {
    if (step < 20) {
      EXPECT_LE(file.fetched, (step + 72) * kMiB);
    }
  });
  EXPECT_EQ(file.fetched, 300 * kMiB);
}

TEST(ReadAhead, AFailureReachesTheStepsThatWait) {
  CountedFile file;
  EXPECT_THAT([&] { ReadInLongTasks(file, [](auto) { throw UsageError("gives up"); }); },
              ThrowsWith<UsageError>("gives up"));
  file.fails_from = 8 * kMiB;
  EXPECT_THAT([&] { ReadInLongTasks(file, [](auto) {}); }, ThrowsWith<IoError>("is down"));
}

TEST(FetchPlan, WhatManyStepsWantIsFetchedOnceIfItFits) {
  const CountedFile file;
  const auto planned_bytes = [&](std::int64_t wanted) {
    const detail::FetchPlan plan(9,
                                 [&](auto, auto& forecast) { file.Foretell(0, wanted, forecast); });
    std::int64_t bytes = 0;
    for (const detail::WantedRange& request : plan.requests()) bytes += request.end - request.begin;
    return bytes;
  };
  EXPECT_EQ(planned_bytes(detail::FetchPlan::kLargestWave), detail::FetchPlan::kLargestWave);
  EXPECT_EQ(planned_bytes(detail::FetchPlan::kLargestWave + 1), 0);
}

}  // namespace
}  // namespace ckptest::test
