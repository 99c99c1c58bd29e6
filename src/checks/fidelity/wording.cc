#include "checks/fidelity/wording.h"

#include <cmath>
#include <utility>

#include "checks/comparison/check.h"
#include "tensor/data.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {

Check FidelityWords(std::string name, std::string_view relation, const Checkpoint& source,
                    double slack, const std::vector<std::string>& ignore) {
  if (!std::isfinite(slack) || slack <= 0) {
    ThrowUsageError([slack](Voice voice) {
      return Cat(Say(voice, "slack", "--slack"), " must be a positive number, not ", Figure(slack));
    });
  }
  std::string what = Cat(relation, ' ', ReferenceText(source));
  const auto& artifacts = DataOf(source).artifacts;
  if (artifacts.size() == 2) what += " with " + PathText(artifacts[1]->path);  // An adapter.
  if (slack != 1) what += Cat(", with a slack of ", Exact(slack));
  if (!ignore.empty()) what += Cat(", ignoring ", Escape(Join(ignore, ", ")));
  return {std::move(name), "is " + what, "is not " + what};
}

std::string EncodedTypeText(const Tensor& tensor) {
  return tensor.encoding() + ShapeText(tensor.shape());
}

}  // namespace ckptest::detail
