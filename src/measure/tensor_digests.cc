#include "measure/tensor_digests.h"

#include "io/sha256.h"
#include "tensor/scan.h"

namespace ckptest::detail {
namespace {

struct TensorDigest {
  Sha256Hasher hasher;

  void Absorb(const Chunk& chunk) { hasher.Update(chunk.bytes[0]); }
};

}  // namespace

std::vector<std::string> Sha256OfEach(std::size_t count,
                                      const std::function<Tensor(std::size_t)>& tensor_at) {
  std::vector<std::string> digests;
  Scan<TensorDigest>(
      count,
      [&](std::size_t i) {
        return ScanJob<TensorDigest>{{tensor_at(i)}, {}};
      },
      [&](std::size_t, TensorDigest& total) { digests.push_back(total.hasher.Finish()); });
  return digests;
}

}  // namespace ckptest::detail
