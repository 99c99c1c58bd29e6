#include "tensor/formula.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "tensor/values.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Small enough that the runs of several steps stay in the L1 cache together.
constexpr std::int64_t kValuesPerRun = 512;

std::int64_t RoundedUp(std::int64_t count, std::int64_t unit) {
  return (count + unit - 1) / unit * unit;
}

// Each leaf has a buffer, so a sum of thousands reads less of each at a time.
std::int64_t ValuesPerReadOf(const FormulaProgram& program) {
  return program.leaves().size() <= 32 ? kValuesPerRead : 2 * kValuesPerRun;
}

class FormulaCursor final : public ByteCursor {
 public:
  explicit FormulaCursor(FormulaProgram program)
      : program_(std::move(program)),
        buffers_(program_.leaves().size()),
        leaf_bytes_(buffers_.size()) {
    for (const Operand& leaf : program_.leaves()) cursors_.push_back(leaf.bytes->OpenCursor());
  }

  void Read(std::int64_t offset, std::span<std::byte> out) override {
    const std::int64_t begin = offset / 8;
    const std::int64_t end = begin + std::ssize(out) / 8;
    const std::int64_t step = ValuesPerReadOf(program_);
    for (std::int64_t at = begin - begin % program_.block_values(); at < end; at += step) {
      const std::int64_t from = std::max(begin, at);
      const std::int64_t to = std::min(end, at + step);
      ReadLeaves(at, RoundedUp(to - at, program_.block_values()));
      Compute(from - at, out.subspan((from - begin) * 8, (to - from) * 8));
    }
  }

 private:
  void ReadLeaves(std::int64_t first, std::int64_t count) {
    for (std::size_t i = 0; i < cursors_.size(); ++i) {
      const DTypeInfo& info = Info(program_.leaves()[i].dtype);
      const std::span<std::byte> buffer = buffers_[i].Reserve(info.BytesOf(count));
      cursors_[i]->Read(info.BytesOf(first), buffer);
      leaf_bytes_[i] = buffer.data();
    }
  }

  void Compute(std::int64_t skipped, std::span<std::byte> out) {
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(out.data()) % alignof(double) == 0;
    const std::span<std::byte> target = is_aligned ? out : aligned_.Reserve(out.size());
    program_.Run(leaf_bytes_, skipped, {reinterpret_cast<double*>(target.data()), out.size() / 8},
                 scratch_);
    if (!is_aligned) std::ranges::copy(target, out.begin());
  }

  FormulaProgram program_;
  std::vector<std::unique_ptr<ByteCursor>> cursors_;
  std::vector<ScratchBuffer> buffers_;
  std::vector<const std::byte*> leaf_bytes_;
  ScratchBuffer scratch_;
  ScratchBuffer aligned_;
};

class FormulaSource;

const FormulaSource* AsFormula(Operand operand);

class FormulaSource final : public ByteSource {
 public:
  FormulaSource(std::span<const Tensor> inputs, DType dtype, ElementwiseFunction function)
      : function_(std::move(function)),
        size_(Info(dtype).BytesOf(inputs[0].size())),
        pattern_(PatternOver(inputs, dtype)) {
    for (const Tensor& input : inputs) {
      inputs_.push_back(OperandOf(input));
      owners_.push_back(BytesOf(input));
      // The whole nesting of a formula takes a walk, which would make building a chain quadratic.
      const FormulaSource* formula = AsFormula(inputs_.back());
      depth_ = std::max(depth_, 1 + (formula ? formula->depth_ : owners_.back()->nesting().depth));
    }
    if (depth_ > kLongestChain) RefuseChain();
  }

  const std::vector<Operand>& inputs() const { return inputs_; }
  const ElementwiseFunction& function() const { return function_; }

  std::int64_t size() const override { return size_; }
  ReadPattern pattern() const override { return pattern_; }
  Nesting nesting() const override { return NestingOf(Program()); }
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    const FormulaProgram program = Program();
    for (const Operand& leaf : program.leaves()) {
      ForetellShare(*leaf.bytes, *this, offset, length, forecast);
    }
  }

  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<FormulaCursor>(Program());
  }

  // Throws if its leaves are too much to read side by side.
  Nesting NestingOf(const FormulaProgram& program) const {
    Nesting below = {depth_ - 1};
    for (const Operand& leaf : program.leaves()) {
      below = Nesting::Both(below, leaf.bytes->nesting());
    }
    const std::int64_t buffer_bytes = std::min(size_, 8 * ValuesPerReadOf(program));
    return below.UnderView(std::ssize(program.leaves()) * buffer_bytes);
  }

 private:
  FormulaProgram Program() const { return FormulaProgram::Of({this, DType::kF64}).value(); }

  ElementwiseFunction function_;
  std::int64_t size_;
  ReadPattern pattern_;
  std::vector<Operand> inputs_;
  std::vector<Bytes> owners_;
  int depth_ = 0;
};

// A view may read a formula's bytes as some other type, and is then no formula itself.
const FormulaSource* AsFormula(Operand operand) {
  if (operand.dtype != DType::kF64 && operand.dtype != DType::kC128) return nullptr;
  return dynamic_cast<const FormulaSource*>(operand.bytes);
}

}  // namespace

Tensor Elementwise(std::vector<Tensor> inputs, ElementwiseFunction function) {
  const Tensor first = inputs.at(0);
  const bool is_complex = Info(first.dtype()).kind == DTypeKind::kComplex;
  TensorData data = DeriveFrom(first, is_complex ? DType::kC128 : DType::kF64, first.shape());
  for (const Tensor& input : inputs) {
    if (DataOf(input).shape != data.shape || input.size() != first.size()) {
      throw UsageError(Cat("the operands' shapes differ, and nothing broadcasts: ",
                           TypeText(first.dtype(), data.shape), " and ",
                           TypeText(input.dtype(), input.shape())));
    }
    if (!DataOf(input).bytes) data.unsupported = DataOf(input).unsupported;
    data.made_on_demand |= DataOf(input).made_on_demand;
  }
  if (data.unsupported.empty()) {
    data.bytes = std::make_shared<FormulaSource>(inputs, data.dtype, std::move(function));
  }
  return MakeTensor(std::move(data));
}

Operand OperandOf(const Tensor& tensor) { return {BytesOf(tensor).get(), tensor.dtype()}; }

std::optional<FormulaProgram> FormulaProgram::Of(Operand operand) {
  const FormulaSource* formula = AsFormula(operand);
  if (formula == nullptr) return std::nullopt;
  FormulaProgram program(operand);
  formula->NestingOf(program);
  return program;
}

FormulaProgram::FormulaProgram(Operand formula) {
  std::map<Operand, std::size_t> step_of;
  for (std::vector<Operand> pending = {formula}; !pending.empty();) {
    const Operand next = pending.back();
    const FormulaSource* source = AsFormula(next);
    Step step;
    if (source == nullptr) {
      step.inputs = {leaves_.size()};
      leaves_.push_back(next);
      block_values_ = std::max<std::int64_t>(block_values_, Info(next.dtype).block_values);
    } else {
      const auto unplanned = std::ranges::find_if(
          source->inputs(), [&](const Operand& input) { return !step_of.contains(input); });
      if (unplanned != source->inputs().end()) {
        pending.push_back(*unplanned);
        continue;
      }
      step.function = &source->function();
      for (const Operand& input : source->inputs()) step.inputs.push_back(step_of.at(input));
    }
    step_of.emplace(next, steps_.size());
    steps_.push_back(std::move(step));
    pending.pop_back();
  }
  AssignSlots();
}

// Backwards, so that a step gets its slot at its last use, and gives it up where it is computed.
void FormulaProgram::AssignSlots() {
  std::vector<bool> has_slot(steps_.size());
  std::vector<std::size_t> free_slots;
  for (std::size_t i = steps_.size(); i-- > 0;) {
    for (const std::size_t input : steps_[i].inputs) {
      if (steps_[i].function == nullptr || has_slot[input]) continue;
      if (free_slots.empty()) free_slots.push_back(slots_++);
      steps_[input].slot = free_slots.back();
      free_slots.pop_back();
      has_slot[input] = true;
    }
    if (has_slot[i]) free_slots.push_back(steps_[i].slot);
  }
}

void FormulaProgram::Run(std::span<const std::byte* const> leaf_bytes, std::int64_t skipped,
                         std::span<double> out, ScratchBuffer& scratch) const {
  auto* const slots = reinterpret_cast<double*>(scratch.Reserve(slots_ * kValuesPerRun * 8).data());
  std::vector<const double*> runs(steps_.size());
  std::vector<const double*> inputs;
  const std::int64_t end = skipped + std::ssize(out);
  for (std::int64_t at = 0; at < end; at += kValuesPerRun) {
    const std::int64_t from = std::max(at, skipped);
    const std::int64_t to = std::min(at + kValuesPerRun, end);
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      double* const slot =
          i + 1 < steps_.size() ? slots + step.slot * kValuesPerRun : &out[from - skipped];
      if (step.function != nullptr) {
        inputs.clear();
        for (const std::size_t input : step.inputs) inputs.push_back(runs[input]);
        (*step.function)(inputs, std::span(slot, to - from));
        runs[i] = slot;
        continue;
      }
      const DTypeInfo& info = Info(leaves_[step.inputs[0]].dtype);
      const std::byte* bytes = leaf_bytes[step.inputs[0]] + info.BytesOf(at);
      if (info.dtype == DType::kF64) {
        runs[i] = reinterpret_cast<const double*>(bytes) + (from - at);
      } else {
        Decode(info.dtype, bytes, std::span(slot, RoundedUp(to - at, block_values_)));
        runs[i] = slot + (from - at);
      }
    }
  }
}

}  // namespace ckptest::detail
