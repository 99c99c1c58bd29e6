#include "formats/pickle/arena.h"

#include <new>
#include <utility>

#include "formats/expansion.h"
#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail::pickle {
namespace {

// Values take several times the room of their opcodes. With the default limit, three times still
// leaves most of a 2 GiB address space to the index that is made from them.
constexpr std::int64_t kArenaBytesPerHeaderByte = 3;
constexpr std::int64_t kLeastArenaLimit = 64 << 20;
constexpr std::size_t kHeapOverheadBytes = 16;

}  // namespace

Arena::Arena(Region source, const OpenOptions& options)
    : source_(std::move(source)),
      limit_(std::max(kLeastArenaLimit,
                      SaturatingProduct(options.max_header_bytes, kArenaBytesPerHeaderByte))) {}

void Arena::Charge(std::size_t bytes) {
  used_ += static_cast<std::int64_t>(bytes);
  if (used_ <= limit_) return;
  ThrowOverLimit(source_,
                 Cat("the pickle's objects need more than ", ByteSize(limit_), " of memory"),
                 kMaxHeaderBytes);
}

void* Arena::Allocate(std::size_t bytes) {
  bytes = (bytes + alignof(Value) - 1) / alignof(Value) * alignof(Value);
  if (bytes > free_.size()) {
    // Small at first, for the thousands of tiny pickles in a distributed checkpoint.
    const std::size_t usual = std::size_t{1024} << std::min<std::size_t>(blocks_.size(), 10);
    const std::size_t size = std::max(bytes, usual);
    Charge(size);
    blocks_.push_back(std::make_unique_for_overwrite<std::byte[]>(size));
    free_ = {blocks_.back().get(), size};
  }
  return std::exchange(free_, free_.subspan(bytes)).data();
}

Value Arena::NewString(Kind kind, std::string_view text) {
  char* copy = static_cast<char*>(Allocate(text.size()));
  std::copy(text.begin(), text.end(), copy);
  return Value::String(kind, {copy, text.size()});
}

Value Arena::NewTuple(std::span<const Value> items) {
  if (items.empty()) return Value::Tuple({});
  auto* copy = static_cast<Value*>(Allocate(items.size_bytes()));
  std::uninitialized_copy(items.begin(), items.end(), copy);
  return Value::Tuple({copy, items.size()});
}

Value Arena::NewContainer(Kind kind) {
  Charge(sizeof(std::vector<Value>) + kHeapOverheadBytes);
  return Value::Container(kind, &containers_.emplace_back());
}

Value Arena::NewObject(Kind kind, Object object) {
  object.number = objects_++;
  return Value::Instance(kind, new (Allocate(sizeof(Object))) Object(object));
}

}  // namespace ckptest::detail::pickle
