#include "measure/tensor_digests.h"

namespace ckptest::detail {

std::vector<std::string> Sha256OfEach(std::size_t count,
                                      const std::function<Tensor(std::size_t)>& tensor_at) {
  std::vector<std::string> digests;
  RunJobs(count, [&](std::size_t i, Jobs& jobs) {
    jobs.Add({tensor_at(i)}, TensorDigest(),
             [&](TensorDigest& total) { digests.push_back(total.hasher.Finish()); });
  });
  return digests;
}

}  // namespace ckptest::detail
