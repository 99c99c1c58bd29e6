// The functions of <ckptest/json.h>, which the core cannot include: that header needs GoogleMock.
#include <nlohmann/json.hpp>

#include "formats/json_text.h"
#include "io/float_environment.h"
#include "tensor/data.h"

namespace ckptest {

nlohmann::json ReadJson(const Path& path) { return detail::ReadJsonFile(path); }

nlohmann::json Metadata(const Checkpoint& checkpoint) {
  const detail::DefaultFloatEnvironment environment;
  const auto& artifacts = detail::DataOf(checkpoint).artifacts;
  if (artifacts.empty()) {
    throw UsageError("Metadata needs a checkpoint that was opened from a file");
  }
  const auto& read = artifacts.front()->metadata;
  return read ? read() : nlohmann::json::object();
}

}  // namespace ckptest
