#include "torch/loading.h"

#include <cstring>
#include <limits>
#include <sstream>
#include <utility>

#include "dtypes/dtype_table.h"
#include "dtypes/exact_value.h"
#include "dtypes/type_text.h"
#include "tensor/pieces.h"
#include "tensor/scan.h"
#include "text/text.h"
#include "torch/strict_load.h"
#include "torch/strict_report.h"
#include "verdict_matcher.h"

namespace ckptest::detail {
namespace {

// An accumulator whose chunks each go to their own part of a buffer, so there is nothing to merge.
struct ChunkSink {
  std::function<void(const Chunk&)> store;

  void Absorb(const Chunk& chunk) const { store(chunk); }
  void Merge(const ChunkSink&) {}
};

}  // namespace

CheckpointMatcher LoadsStrictlyInto(ModuleSchema module, LoadOptions options) {
  return MatcherOf(StrictLoadCheck(std::move(module), std::move(options)));
}

std::vector<std::size_t> RequireStrictLoad(const Checkpoint& checkpoint, const ModuleSchema& module,
                                           const LoadOptions& options) {
  StrictLoad load = RehearseLoad(checkpoint, module, options);
  if (load.succeeds()) return std::move(load.loaded);
  std::ostringstream text;
  text << checkpoint << " does not load strictly " << LoadTargetText(module, options) << ", "
       << ExplainLoad(load);
  throw ArtifactError(text.str());
}

void CopyTensorBytes(const Tensor& tensor, std::byte* out) {
  const DTypeInfo& info = Info(tensor.dtype());
  ScanOne({tensor}, ChunkSink{[&](const Chunk& chunk) {
            std::memcpy(out + info.BytesOf(chunk.first), chunk.bytes[0].data(),
                        chunk.bytes[0].size());
          }});
}

void CopyAsInt64(const Tensor& tensor, std::int64_t* out) {
  const auto store = [&](std::int64_t position, std::span<const ExactValue> values) {
    for (const ExactValue value : values) {
      if (value > std::numeric_limits<std::int64_t>::max()) {
        throw UsageError(Cat("this libtorch has no ", Name(tensor.dtype()), ", and the value at ",
                             PositionText(tensor.dtype(), tensor.shape(), position),
                             " is too large for I64"));
      }
      out[position++] = value.As<std::int64_t>();
    }
  };
  ScanOne({tensor}, ChunkSink{[&](const Chunk& chunk) {
            ForEachPiece<ExactValue>(tensor.dtype(), chunk, store);
          }});
}

}  // namespace ckptest::detail
