#include "models/layouts/workpiece.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tensor/data.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

Tensor WithEncoding(const Tensor& tensor, std::string encoding) {
  TensorData data = DataOf(tensor);
  data.encoding = std::move(encoding);
  return MakeTensor(std::move(data));
}

auto MoveOfOne(std::size_t part, std::function<Tensor(const Tensor&)> view) {
  return [part, view = std::move(view)](Tensors& parts) { parts[part] = view(parts[part]); };
}

auto ReshapingMove(std::size_t part, Shape shape) {
  return MoveOfOne(part, [shape = std::move(shape)](const Tensor& t) { return t.Reshaped(shape); });
}

auto MappingMove(std::size_t part, double (*function)(double)) {
  return MoveOfOne(part,
                   [=](const Tensor& t) { return WithEncoding(t.Map(function), t.encoding()); });
}

auto SplittingMove(std::ptrdiff_t part, std::int64_t groups, std::vector<std::int64_t> rows) {
  return [part, groups, rows = std::move(rows)](Tensors& parts) {
    const Tensors pieces = parts[part].SplitRows(groups, rows);
    parts.insert(parts.erase(parts.begin() + part), pieces.begin(), pieces.end());
  };
}

auto JoiningMove(std::ptrdiff_t part, std::int64_t groups, std::ptrdiff_t count) {
  return [=](Tensors& parts) {
    const Tensors pieces(parts.begin() + part, parts.begin() + part + count);
    std::vector<std::string> encodings;
    for (const Tensor& piece : pieces) {
      if (std::ranges::count(encodings, piece.encoding()) == 0)
        encodings.push_back(piece.encoding());
    }
    parts.erase(parts.begin() + part + 1, parts.begin() + part + count);
    parts[part] = WithEncoding(JoinRows(groups, pieces), Join(encodings, "+"));
  };
}

}  // namespace

Workpiece::Workpiece(HeaderKeys keys, std::string stored, Tensors parts)
    : keys_(std::move(keys)), stored_(std::move(stored)), parts_(std::move(parts)) {}

std::int64_t Workpiece::rows() const {
  Require(!shape().empty(), "a vector or a matrix");
  return shape()[0];
}

void Workpiece::Reshape(Shape shape) {
  Make(ReshapingMove(focus_, std::move(shape)), ReshapingMove(focus_, this->shape()));
}

void Workpiece::SwapAxes(int first, int second) {
  std::vector<int> axes(shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes.at(first), axes.at(second));
  const Move swap = MoveOfOne(focus_, [axes](const Tensor& t) { return t.Permuted(axes); });
  Make(swap, swap);
}

void Workpiece::Map(double (*function)(double), double (*inverse)(double)) {
  Make(MappingMove(focus_, function), MappingMove(focus_, inverse));
}

void Workpiece::Split(std::int64_t groups, const std::vector<std::int64_t>& rows) {
  const auto part = static_cast<std::ptrdiff_t>(focus_);
  Make(SplittingMove(part, groups, rows), JoiningMove(part, groups, std::ssize(rows)));
}

void Workpiece::Join(std::int64_t groups, std::size_t count) {
  std::vector<std::int64_t> rows;
  for (std::size_t i = 0; i < count; ++i) {
    const Shape shape = parts_.at(focus_ + i).shape();
    rows.push_back(shape.empty() || groups < 1 ? 0 : shape[0] / groups);
  }
  const auto part = static_cast<std::ptrdiff_t>(focus_);
  Make(JoiningMove(part, groups, std::ssize(rows)), SplittingMove(part, groups, rows));
}

void Workpiece::Require(bool fits, std::string_view wanted) const {
  if (!fits) ThrowArtifactError(keys_.path(), Cat(stored_, ", which is not ", wanted));
}

std::function<Tensors(Tensors)> Workpiece::Inverse() const {
  return [inverses = inverses_](Tensors parts) {
    std::for_each(inverses.rbegin(), inverses.rend(), [&](const Move& move) { move(parts); });
    return parts;
  };
}

void Workpiece::Make(const Move& move, Move inverse) {
  try {
    move(parts_);
  } catch (const UsageError& error) {
    Require(false, Cat("what the metadata describes: ", CauseOf(error, Voice::kCpp)));
  }
  inverses_.push_back(std::move(inverse));
}

}  // namespace ckptest::detail
