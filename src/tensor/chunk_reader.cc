#include "tensor/chunk_reader.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "dtypes/dtype_table.h"

namespace ckptest::detail {
namespace {

// Each leaf takes a chunk of memory. A formula with more has a cursor that reads less at a time.
constexpr std::size_t kMostSharedLeaves = 16;

}  // namespace

std::size_t ReadList::Add(Operand operand) {
  const auto known = std::ranges::find(items_, operand, &Item::operand);
  if (known != items_.end()) return known - items_.begin();
  Item item = {operand};
  std::optional<FormulaProgram> program = FormulaProgram::Of(operand);
  if (program && program->leaves().size() <= kMostSharedLeaves) {
    for (const Operand& leaf : program->leaves()) item.leaves.push_back(Add(leaf));
    item.program = std::make_unique<const FormulaProgram>(*std::move(program));
  }
  items_.push_back(std::move(item));
  return items_.size() - 1;
}

bool ReadList::Contains(Operand operand) const {
  return std::ranges::find(items_, operand, &Item::operand) != items_.end();
}

void ReadList::Foretell(std::int64_t first, std::int64_t count, Forecast& forecast) const {
  for (const Item& item : items_) {
    const DTypeInfo& info = Info(item.operand.dtype);
    if (!item.program)
      item.operand.bytes->Foretell(info.BytesOf(first), info.BytesOf(count), forecast);
  }
}

void ChunkReader::Open(const ReadList& list) {
  list_ = &list;
  slots_.resize(std::max(slots_.size(), list.items_.size()));
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const bool is_read = i < list.items_.size() && !list.items_[i].program;
    const ByteSource* source = is_read ? list.items_[i].operand.base.source : nullptr;
    if (source == slots_[i].source) continue;
    slots_[i].source = nullptr;
    slots_[i].cursor.reset();
    if (is_read) slots_[i].cursor = source->OpenCursor();
    slots_[i].source = source;
  }
}

void ChunkReader::Read(std::int64_t first, std::int64_t count) {
  for (std::size_t i = 0; i < list_->items_.size(); ++i) {
    const ReadList::Item& item = list_->items_[i];
    const DTypeInfo& info = Info(item.operand.dtype);
    Slot& slot = slots_[i];
    slot.bytes = slot.buffer.Reserve(info.BytesOf(count));
    if (!item.program) {
      slot.cursor->Read(item.operand.base.offset + info.BytesOf(first), slot.bytes);
      continue;
    }
    leaf_bytes_.clear();
    for (const std::size_t leaf : item.leaves) leaf_bytes_.push_back(slots_[leaf].bytes.data());
    const std::span values(reinterpret_cast<double*>(slot.bytes.data()), count);
    item.program->Run(leaf_bytes_, 0, values, scratch_);
  }
}

std::span<const std::byte> ChunkReader::BytesAt(std::size_t place, std::int64_t first,
                                                std::int64_t count) const {
  const DTypeInfo& info = Info(list_->items_[place].operand.dtype);
  return slots_[place].bytes.subspan(info.BytesOf(first), info.BytesOf(count));
}

}  // namespace ckptest::detail
