// Touches all that a reader returns, so that a wrong offset or size shows as a crash or a sanitizer
// report. The property tests and the fuzzers share it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <vector>

#include "checks/intact/check.h"
#include "ckptest/checkpoint.h"
#include "tensor/data.h"
#include "text/json.h"

namespace ckptest::test {

// Runs `step`, which may refuse its input but may fail in no other way.
template <class Step>
void AllowingRefusal(const Step& step) {
  try {
    step();
  } catch (const ArtifactError&) {
  }
}

inline void ReadBothEnds(const Tensor& tensor) {
  std::vector<double> values(std::min<std::int64_t>(tensor.size(), 64));
  tensor.Read(0, values);
  tensor.Read(tensor.size() - std::ssize(values), values);
}

inline void OpenAndExercise(const Path& path, const OpenOptions& options = {}) {
  constexpr std::size_t kMostTensors = 64;
  AllowingRefusal([&] {
    const Checkpoint checkpoint = Checkpoint::Open(path, options);
    const detail::CheckpointData& data = detail::DataOf(checkpoint);
    for (std::size_t i = 0; i < std::min(data.entries.size(), kMostTensors); ++i) {
      AllowingRefusal([&] { ReadBothEnds(data.entries[i].Resolve()); });
    }
    if (const auto& metadata = data.artifacts.front()->metadata) {
      AllowingRefusal([&] { detail::BriefJson(metadata()); });
    }
    if (!data.entries.empty())
      detail::Judge(detail::IntactCheck(), checkpoint).explain(detail::Voice::kCpp);
  });
}

}  // namespace ckptest::test
