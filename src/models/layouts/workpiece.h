// The tensors that a rule is working on. Each move is a lazy view and remembers its inverse, so a
// step is written once and runs both ways:
//
//   Workpiece work(keys, "tensor \"blk.0.attn_qkv.weight\"", {stored});
//   work.Split(1, {q_rows, k_rows, v_rows});  // work.parts() is now q, k and v.
//   work.Inverse()({q, k, v});                // One matrix, as the converter would store them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/tensor.h"
#include "models/layouts/header_keys.h"

namespace ckptest::detail {

using Tensors = std::vector<Tensor>;

class Workpiece {
 public:
  // `stored` is what errors say of the parts: their names and types.
  Workpiece(HeaderKeys keys, std::string stored, Tensors parts);

  const HeaderKeys& keys() const { return keys_; }
  const Tensors& parts() const { return parts_; }

  // The moves, and these two, are about the part in focus. That is the first unless this says so.
  void Focus(std::size_t part) { focus_ = part; }
  Shape shape() const { return parts_.at(focus_).shape(); }
  std::int64_t rows() const;

  void Reshape(Shape shape);
  void SwapAxes(int first, int second);
  void Map(double (*function)(double), double (*inverse)(double));

  // As Tensor::SplitRows and JoinRows. Join takes `count` parts from the one in focus on.
  void Split(std::int64_t groups, const std::vector<std::int64_t>& rows);
  void Join(std::int64_t groups, std::size_t count);

  // Throws ArtifactError unless `fits`. `wanted` completes "which is not": "a matrix".
  void Require(bool fits, std::string_view wanted) const;

  // Takes tensors with the shapes of parts() to the shapes that this began with.
  std::function<Tensors(Tensors)> Inverse() const;

 private:
  using Move = std::function<void(Tensors&)>;

  void Make(const Move& move, Move inverse);

  HeaderKeys keys_;
  std::string stored_;
  Tensors parts_;
  std::size_t focus_ = 0;
  std::vector<Move> inverses_;
};

}  // namespace ckptest::detail
