#include "models/layouts/steps.h"

#include <cmath>

#include "text/text.h"

namespace ckptest::detail {
namespace {

void UnpermuteHeads(Workpiece& work, std::int64_t heads) {
  SwapRuns(work, heads, RowsOfHead(work, heads, 2) / 2, 2);
}

void JoinStacks(Workpiece& work, bool row_by_row) {
  Shape joined = work.shape();
  for (const std::size_t part : {1, 0}) {
    work.Focus(part);
    Shape shape = work.shape();
    work.Require(shape.size() >= 2 && work.parts()[part].size() > 0 && !joined.empty() &&
                     shape[0] == joined[0],
                 "two stacks of the same depth");
    shape[1] *= shape[0];
    work.Reshape({shape.begin() + 1, shape.end()});
  }
  work.Join(row_by_row ? work.rows() : joined[0], 2);
  joined[1] = -1;
  work.Reshape(joined);
}

}  // namespace

Step OnPart(std::size_t part, const Step& step) {
  return {step.moves, [part, undo = step.undo](Workpiece& work) {
            work.Focus(part);
            undo(work);
          }};
}

Step Transpose() {
  return {Step::kMore, [](Workpiece& work) {
            const auto rank = static_cast<int>(work.shape().size());
            work.Require(rank == 2 || rank == 3, "a matrix or a stack of them");
            work.SwapAxes(rank - 2, rank - 1);
          }};
}

Step Flatten() {
  return {Step::kMore, [](Workpiece& work) { work.Reshape({-1}); }};
}

Step AsMatrix() {
  return {Step::kRows, [](Workpiece& work) {
            if (work.shape().size() == 1) work.Reshape({1, -1});
          }};
}

Step MinusOne() {
  return {Step::kMore, [](Workpiece& work) {
            work.Map([](double x) { return x - 1; }, [](double x) { return x + 1; });
          }};
}

Step LogOfNegated() {
  return {Step::kMore, [](Workpiece& work) {
            work.Map([](double x) { return std::log(-x); }, [](double x) { return -std::exp(x); });
          }};
}

Step UnsqueezeKernel() {
  return {Step::kMore, [](Workpiece& work) { work.Reshape({work.rows(), 1, -1}); }};
}

Step UnpermuteQueries() {
  return {Step::kRows, [](Workpiece& work) { UnpermuteHeads(work, work.keys().heads()); }};
}

Step UnpermuteKeys() {
  return {Step::kRows, [](Workpiece& work) { UnpermuteHeads(work, work.keys().key_heads()); }};
}

Step SplitInHalves() {
  return {Step::kRows, [](Workpiece& work) { work.Split(1, {work.rows() / 2, work.rows() / 2}); }};
}

Step SplitQkv(std::int64_t query_parts) {
  return {Step::kRows, [query_parts](Workpiece& work) {
            const std::int64_t queries = query_parts * work.keys().heads();
            const std::int64_t keys = work.keys().key_heads();
            const std::int64_t head = RowsOfHead(work, queries + 2 * keys);
            work.Split(1, {queries * head, keys * head, keys * head});
          }};
}

Step JoinEachMatrix() {
  return {Step::kRows, [](Workpiece& work) { JoinStacks(work, false); }};
}

Step InterleaveEachMatrix() {
  return {Step::kRows, [](Workpiece& work) { JoinStacks(work, true); }};
}

void SwapRuns(Workpiece& work, std::int64_t outer, std::int64_t a, std::int64_t b) {
  const Shape shape = work.shape();
  work.Reshape({outer, a, b, -1});
  work.SwapAxes(1, 2);
  work.Reshape(shape);
}

std::int64_t RowsOfHead(const Workpiece& work, std::int64_t heads, std::int64_t parts) {
  work.Require(work.shape().size() <= 2 && work.rows() % (heads * parts) == 0,
               Cat("the ", Count(heads, "head"), " of ", parts == 2 ? "even" : "equal",
                   " size that the metadata gives"));
  return work.rows() / heads;
}

}  // namespace ckptest::detail
