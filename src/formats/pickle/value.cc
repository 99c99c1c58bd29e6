#include "formats/pickle/value.h"

#include <algorithm>

namespace ckptest::detail::pickle {

std::string_view Value::class_name() const {
  const bool named = is(Kind::kObject) && object()->callable.is(Kind::kGlobal);
  return named ? object()->callable.text() : std::string_view();
}

Value Value::arguments() const { return object() != nullptr ? object()->arguments : Value(); }

Value Value::state() const { return object() != nullptr ? object()->state : Value(); }

std::span<const Value> Value::entries() const {
  const Value dict = is(Kind::kObject) ? object()->contents : *this;
  return dict.is(Kind::kDict) ? dict.items() : std::span<const Value>();
}

Value Value::Find(std::string_view key) const {
  const std::span<const Value> all = entries();
  for (std::size_t i = 0; i < std::min(all.size(), 2 * kMaxRecordEntries); i += 2) {
    if (all[i].is(Kind::kText) && all[i].text() == key) return all[i + 1];
  }
  return {};
}

std::optional<Shape> Value::AsShape(std::int64_t max_rank) const {
  const Value sequence = class_name() == "torch.Size" ? arguments()[0] : *this;
  if (!sequence.is_sequence() || std::ssize(sequence.items()) > max_rank) return std::nullopt;
  Shape shape;
  shape.reserve(sequence.items().size());
  for (const Value& item : sequence.items()) {
    const auto number = item.integer();
    if (!number) return std::nullopt;
    shape.push_back(*number);
  }
  return shape;
}

const void* Value::identity() const {
  if (is(Kind::kTuple)) return payload_.tuple;
  if (object() != nullptr) return object();
  return growable_items();
}

}  // namespace ckptest::detail::pickle
