// What a pickle describes, as inert data. A class is only its name, and an object is only a record
// of the calls that would have made it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ckptest/tensor.h"

namespace ckptest::detail::pickle {

enum class Kind : std::uint8_t {
  kNone,
  kBool,
  kInt,
  kFloat,
  // These have text().
  kBigInt,  // In decimal.
  kText,
  kBytes,
  kGlobal,  // "collections.OrderedDict"
  // These were too long to hold, and have a size() and an offset() in the pickle's source.
  kLongText,
  kLongBytes,
  // These have items().
  kTuple,  // Frozen sets too.
  kList,   // Sets too.
  kDict,   // Keys and values in turn.
  // These have an object().
  kObject,
  kPersistentId,  // The id is the object's `arguments`.
};

struct Object;

// A handle, valid as long as its Pickle. Asking a value of the wrong kind gives nothing, so that a
// path into a damaged pickle needs one check, at its end:
//
//   const std::optional<std::int64_t> length = info.state().Find("length").integer();
class Value {
 public:
  Value() = default;

  static Value Int(std::int64_t number, Kind kind = Kind::kInt) {
    return {kind, 0, {.integer = number}};
  }
  static Value Float(double number) { return {Kind::kFloat, 0, {.real = number}}; }
  static Value String(Kind kind, std::string_view text) {
    return {kind, text.size(), {.text = text.data()}};
  }
  static Value LongString(Kind kind, std::int64_t offset, std::size_t size) {
    return {kind, size, {.integer = offset}};
  }
  static Value Tuple(std::span<const Value> items) {
    return {Kind::kTuple, items.size(), {.tuple = items.data()}};
  }
  static Value Container(Kind kind, std::vector<Value>* items) {
    return {kind, 0, {.items = items}};
  }
  static Value Instance(Kind kind, Object* object) { return {kind, 0, {.object = object}}; }

  Kind kind() const { return static_cast<Kind>(kind_); }
  bool is(Kind kind) const { return this->kind() == kind; }
  bool is_sequence() const { return is(Kind::kTuple) || is(Kind::kList); }
  bool is_long() const { return is(Kind::kLongText) || is(Kind::kLongBytes); }

  std::optional<std::int64_t> integer() const {
    return is(Kind::kInt) ? std::optional(payload_.integer) : std::nullopt;
  }
  bool is_true() const { return (is(Kind::kBool) || is(Kind::kInt)) && payload_.integer != 0; }
  double real() const { return is(Kind::kFloat) ? payload_.real : 0; }
  std::string_view text() const {
    const bool held = kind() >= Kind::kBigInt && kind() <= Kind::kGlobal;
    return held ? std::string_view(payload_.text, size_) : std::string_view();
  }
  std::int64_t size() const {
    return is_long() ? static_cast<std::int64_t>(size_) : std::ssize(text());
  }
  std::int64_t offset() const { return is_long() ? payload_.integer : 0; }

  std::span<const Value> items() const {
    if (is(Kind::kTuple)) return {payload_.tuple, size_};
    if (const std::vector<Value>* items = growable_items()) return *items;
    return {};
  }
  Value operator[](std::size_t index) const {
    return index < items().size() ? items()[index] : Value();
  }
  std::vector<Value>* growable_items() const {
    return is(Kind::kList) || is(Kind::kDict) ? payload_.items : nullptr;
  }

  Object* object() const {
    return is(Kind::kObject) || is(Kind::kPersistentId) ? payload_.object : nullptr;
  }
  std::string_view class_name() const;  // Of the class or the function that makes an object.
  Value arguments() const;
  Value state() const;

  // The keys and values, in turn, of a dict or of an object that was filled like one.
  std::span<const Value> entries() const;
  // The value under a text key of a record. It looks at the first kMaxRecordEntries only, so that
  // no look-up is slow.
  Value Find(std::string_view key) const;
  static constexpr std::size_t kMaxRecordEntries = 64;

  // A torch.Size, or a sequence of integers, that has no more than `max_rank`.
  std::optional<Shape> AsShape(std::int64_t max_rank) const;

  // The same for all references to one container or object. Null for other values.
  const void* identity() const;

 private:
  union Payload {
    std::int64_t integer;
    double real;
    const char* text;
    const Value* tuple;
    std::vector<Value>* items;
    Object* object;
  };

  Value(Kind kind, std::size_t size, Payload payload)
      : kind_(static_cast<std::uint8_t>(kind)), size_(size), payload_(payload) {}

  std::uint64_t kind_ : 8 = 0;
  std::uint64_t size_ : 56 = 0;
  Payload payload_ = {};
};

struct Object {
  Value callable = {};
  Value arguments = {};
  Value state = {};          // From BUILD.
  Value contents = {};       // A list or a dict, if the object was then filled like one.
  bool called = false;       // Made by calling `callable`, not by its __new__.
  std::uint32_t number = 0;  // How many objects the pickle made before it.
};

}  // namespace ckptest::detail::pickle
