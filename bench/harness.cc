// ckptest_bench [--cold] [--avx2] [--benchmark_filter=REGEX ...] FOLDER
#include "harness.h"

#include <benchmark/benchmark.h>
#include <fcntl.h>
#include <hwy/targets.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>

#include "io/parallel.h"

namespace ckptest::bench {
namespace {

namespace fs = std::filesystem;

constexpr int kRounds = 5;

template <class Work>
double Seconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::vector<Path> FilesOf(const std::vector<Path>& inputs) {
  std::vector<Path> files;
  for (const Path& input : inputs) {
    if (!fs::is_directory(input)) {
      files.push_back(input);
      continue;
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(input)) {
      files.push_back(entry.path());
    }
  }
  return files;
}

// The limit: every core reads its share into a buffer that fits its cache, and does nothing more.
void BareRead(const std::vector<Path>& files) {
  constexpr std::size_t kBufferBytes = 128 << 10;
  constexpr std::size_t kShareBytes = 4 << 20;
  std::vector<std::pair<const Path*, std::size_t>> shares;
  for (const Path& file : files) {
    const std::size_t size = fs::file_size(file);
    for (std::size_t at = 0; at < size; at += kShareBytes) shares.emplace_back(&file, at);
  }
  detail::ParallelFor(shares.size(), [&](std::size_t index, int) {
    alignas(64) char buffer[kBufferBytes];
    const auto [file, start] = shares[index];
    const int fd = open(file->c_str(), O_RDONLY);
    for (std::size_t at = start; at < start + kShareBytes; at += kBufferBytes) {
      if (pread(fd, buffer, kBufferBytes, static_cast<off_t>(at)) <= 0) break;
    }
    close(fd);
  });
}

void DropFromPageCache(const std::vector<Path>& files) {
  for (const Path& file : files) {
    const int fd = open(file.c_str(), O_RDONLY);
    fdatasync(fd);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    close(fd);
  }
}

void ResetPeakMemory() {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";
}

double PeakMemoryMiB() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stod(line.substr(6)) / 1024;
  }
  return NAN;
}

void Measure(benchmark::State& state, const Job& job, bool cold) {
  const std::vector<Path> files = FilesOf(job.inputs);
  double best_read = HUGE_VAL;
  double best_job = HUGE_VAL;
  ResetPeakMemory();
  while (state.KeepRunning()) {
    for (int round = 0; round < (cold ? 2 : kRounds); ++round) {
      if (cold) DropFromPageCache(files);
      best_read = std::min(best_read, Seconds([&] { BareRead(files); }));
      if (cold) DropFromPageCache(files);
      bool holds = false;
      best_job = std::min(best_job, Seconds([&] { holds = job.run(job.inputs); }));
      if (!holds) return state.SkipWithError("the check does not hold");
    }
    state.SetIterationTime(best_job);
  }
  state.counters["read_ms"] = 1000 * best_read;
  state.counters["x_read"] = best_job / best_read;
  state.counters["peak_MiB"] = PeakMemoryMiB();
}

}  // namespace
}  // namespace ckptest::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool cold = std::erase(arguments, "--cold") > 0;
  // Better targets have lower bits.
  if (std::erase(arguments, "--avx2") > 0) hwy::DisableTargets(HWY_AVX2 - 1);
  if (arguments.size() != 1 || chdir(arguments[0].c_str()) != 0) {
    std::cerr << "usage: ckptest_bench [--cold] [--avx2] [--benchmark_filter=REGEX] FOLDER\n";
    return 2;
  }
  for (const ckptest::bench::Job& job : ckptest::bench::AllJobs()) {
    const auto exists = [](const ckptest::Path& path) { return std::filesystem::exists(path); };
    if (!std::all_of(job.inputs.begin(), job.inputs.end(), exists)) {
      std::cerr << job.name << " is left out: its files have not been made\n";
      continue;
    }
    benchmark::RegisterBenchmark(job.name.c_str(), ckptest::bench::Measure, job, cold)
        ->Iterations(1)
        ->UseManualTime()
        ->Unit(benchmark::kMillisecond);
  }
  benchmark::RunSpecifiedBenchmarks();
}
