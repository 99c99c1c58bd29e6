// The stack machine. Where Python would import or call something, it takes a note instead.
#include "formats/pickle/pickle.h"

#include <map>
#include <span>
#include <utility>

#include "formats/limits.h"
#include "formats/pickle/operands.h"
#include "text/text.h"

namespace ckptest::detail::pickle {
namespace {

constexpr std::uint64_t kHighestProtocol = 5;
constexpr std::int64_t kMaxGlobalBytes = 2048;

// Writers number their memo from 0 or 1 upwards. Any other index must not size an allocation.
class Memo {
 public:
  explicit Memo(Arena& arena) : arena_(arena) {}

  std::size_t size() const { return dense_.size() + sparse_.size(); }

  void Put(std::size_t index, Value value) {
    if (dense_.empty() && sparse_.empty() && index == 1) first_ = 1;
    if (index - first_ < dense_.size()) {
      dense_[index - first_] = value;
    } else if (index - first_ == dense_.size() && sparse_.empty()) {
      arena_.Reserve(dense_, 1);
      dense_.push_back(value);
    } else {
      arena_.Charge(kSparseEntryBytes);
      sparse_[index] = value;
    }
  }

  const Value* Get(std::size_t index) const {
    if (index - first_ < dense_.size()) return &dense_[index - first_];
    const auto found = sparse_.find(index);
    return found == sparse_.end() ? nullptr : &found->second;
  }

 private:
  static constexpr std::size_t kSparseEntryBytes = 512;  // Overstated, because each is slow.

  Arena& arena_;
  std::size_t first_ = 0;
  std::vector<Value> dense_;
  std::map<std::size_t, Value> sparse_;
};

// Protocols 0 and 1 have no opcode that calls a class's __new__, so they call helpers instead.
Object AsInProtocol2(const Object& call) {
  const std::string_view function = call.callable.text();
  if (!function.starts_with("copy_reg.") && !function.starts_with("copyreg.")) return call;
  const std::span<const Value> items = call.arguments.items();
  if (function.ends_with(".__newobj__") && !items.empty()) {
    return {.callable = items[0], .arguments = Value::Tuple(items.subspan(1))};
  }
  // Its arguments are the class, its built-in base, and the object as an instance of that base.
  if (!function.ends_with("._reconstructor") || items.size() != 3 || !items[1].is(Kind::kGlobal)) {
    return call;
  }
  const Value base = items[2];
  if (base.is(Kind::kTuple)) return {.callable = items[0], .arguments = base};
  if (base.is(Kind::kNone) || base.growable_items() != nullptr) {
    return {.callable = items[0], .arguments = Value::Tuple({}), .contents = base};
  }
  return {.callable = items[0], .arguments = Value::Tuple(items.subspan(2))};
}

class Unpickler {
 public:
  Unpickler(Pickle& pickle, const OpenOptions& options)
      : pickle_(pickle),
        arena_(*pickle.arena),
        in_(pickle.source, arena_, options),
        memo_(arena_) {}

  void Run() {
    for (Opcode opcode = in_.NextOpcode(); opcode != Opcode::kStop; opcode = in_.NextOpcode()) {
      Execute(opcode);
    }
    pickle_.root = Pop();
    // Whatever is left over may hold tensors, which would be lost without a word.
    if (!stack_.empty() || !marks_.empty()) in_.Fail("it stops with unfinished objects");
    pickle_.size = in_.position();
  }

 private:
  void Execute(Opcode opcode) {
    // clang-format off
    switch (opcode) {
      case Opcode::kProto: return CheckProtocol(in_.Unsigned(1));
      case Opcode::kFrame: return static_cast<void>(in_.Unsigned(8));
      case Opcode::kMark: return Mark();
      case Opcode::kPop: return Discard(stack_.size() > Floor() ? Last(1) : SinceMark());
      case Opcode::kPopMark: return Discard(SinceMark());
      case Opcode::kDup: return Push(Top());
      case Opcode::kPut: return memo_.Put(in_.DecimalIndex(), Top());
      case Opcode::kBinPut: return memo_.Put(in_.Unsigned(1), Top());
      case Opcode::kLongBinPut: return memo_.Put(in_.Unsigned(4), Top());
      case Opcode::kMemoize: return memo_.Put(memo_.size(), Top());
      case Opcode::kGet: return Recall(in_.DecimalIndex());
      case Opcode::kBinGet: return Recall(in_.Unsigned(1));
      case Opcode::kLongBinGet: return Recall(in_.Unsigned(4));

      case Opcode::kNone: return Push({});
      case Opcode::kNewTrue: return Push(Value::Int(1, Kind::kBool));
      case Opcode::kNewFalse: return Push(Value::Int(0, Kind::kBool));
      case Opcode::kLong:
      case Opcode::kInt: return Push(in_.DecimalInt());
      case Opcode::kBinInt: return Push(Value::Int(static_cast<std::int32_t>(in_.Unsigned(4))));
      case Opcode::kBinInt1: return Push(Value::Int(static_cast<std::int64_t>(in_.Unsigned(1))));
      case Opcode::kBinInt2: return Push(Value::Int(static_cast<std::int64_t>(in_.Unsigned(2))));
      case Opcode::kLong1: return Push(in_.Long(1));
      case Opcode::kLong4: return Push(in_.Long(4));
      case Opcode::kFloat: return Push(in_.DecimalFloat());
      case Opcode::kBinFloat: return Push(in_.Float());

      case Opcode::kString: return Push(in_.QuotedString());
      case Opcode::kUnicode: return Push(in_.EscapedUnicode());
      case Opcode::kShortBinString:
      case Opcode::kShortBinUnicode: return Push(in_.String(Kind::kText, 1));
      case Opcode::kBinString:
      case Opcode::kBinUnicode: return Push(in_.String(Kind::kText, 4));
      case Opcode::kBinUnicode8: return Push(in_.String(Kind::kText, 8));
      case Opcode::kShortBinBytes: return Push(in_.String(Kind::kBytes, 1));
      case Opcode::kBinBytes: return Push(in_.String(Kind::kBytes, 4));
      case Opcode::kBinBytes8:
      case Opcode::kByteArray8: return Push(in_.String(Kind::kBytes, 8));

      case Opcode::kEmptyTuple: return MakeTuple(Last(0));
      case Opcode::kTuple1: return MakeTuple(Last(1));
      case Opcode::kTuple2: return MakeTuple(Last(2));
      case Opcode::kTuple3: return MakeTuple(Last(3));
      case Opcode::kTuple:
      case Opcode::kFrozenSet: return MakeTuple(SinceMark());
      case Opcode::kEmptyList:
      case Opcode::kEmptySet: return Push(arena_.NewContainer(Kind::kList));
      case Opcode::kEmptyDict: return Push(arena_.NewContainer(Kind::kDict));
      case Opcode::kList: return MakeContainer(Kind::kList, SinceMark());
      case Opcode::kDict: return MakeContainer(Kind::kDict, SinceMark());
      case Opcode::kAppend: return Extend(Kind::kList, Last(1));
      case Opcode::kAppends:
      case Opcode::kAddItems: return Extend(Kind::kList, SinceMark());
      case Opcode::kSetItem: return Extend(Kind::kDict, Last(2));
      case Opcode::kSetItems: return Extend(Kind::kDict, SinceMark());

      case Opcode::kGlobal: return ReadGlobal();
      case Opcode::kStackGlobal: return StackGlobal();
      case Opcode::kExt1: return PushGlobal("copyreg", Cat("extension_", in_.Unsigned(1)));
      case Opcode::kExt2: return PushGlobal("copyreg", Cat("extension_", in_.Unsigned(2)));
      case Opcode::kExt4: return PushGlobal("copyreg", Cat("extension_", in_.Unsigned(4)));
      case Opcode::kReduce: return MakeObject(/*called=*/true);
      case Opcode::kNewObj: return MakeObject(/*called=*/false);
      case Opcode::kNewObjEx: return MakeObjectWithKeywords();
      case Opcode::kObj: return MakeClassicObject(SinceMark());
      case Opcode::kInst: return MakeNamedClassicObject(SinceMark());
      case Opcode::kBuild: return Build();
      case Opcode::kBinPersId: return PersistentId(Pop());
      case Opcode::kPersId: pickle_.has_text_ids = true; return PersistentId(in_.TupleText());
      case Opcode::kStop: break;
    }
    // clang-format on
    in_.Fail(Cat("opcode ", static_cast<int>(opcode), " is not of protocols 0 to 5"));
  }

  void CheckProtocol(std::uint64_t protocol) const {
    if (protocol > kHighestProtocol) {
      pickle_.source.Fail(Cat("pickle protocol ", protocol, " is unsupported"));
    }
  }

  void Push(Value value) {
    arena_.Reserve(stack_, 1);
    stack_.push_back(value);
  }
  Value Top() { return Last(1)[0]; }
  Value Pop() {
    const Value top = Top();
    stack_.pop_back();
    return top;
  }
  void Drop(std::span<const Value> last) { stack_.resize(stack_.size() - last.size()); }
  void Discard(std::span<const Value> last) {
    for (const Value& value : last) NoteDiscarded(value);
    Drop(last);
  }
  void NoteDiscarded(Value value) {
    if (value.is(Kind::kNone)) return;
    arena_.Reserve(pickle_.discarded, 1);
    pickle_.discarded.push_back(value);
  }

  // No opcode may reach below the latest mark.
  std::size_t Floor() const { return marks_.empty() ? 0 : marks_.back(); }
  std::span<const Value> Last(std::size_t count) const {
    if (stack_.size() - Floor() < count) in_.Fail("an opcode lacks its operands");
    return std::span(stack_).last(count);
  }
  void Mark() {
    arena_.Reserve(marks_, 1);
    marks_.push_back(stack_.size());
  }
  std::span<const Value> SinceMark() {
    if (marks_.empty()) in_.Fail("an opcode lacks its mark");
    const auto items = std::span(stack_).subspan(marks_.back());
    marks_.pop_back();
    return items;
  }

  void Recall(std::size_t index) {
    const Value* value = memo_.Get(index);
    if (value == nullptr) in_.Fail(Cat("it refers to object ", index, ", which it never stored"));
    Push(*value);
  }

  void MakeTuple(std::span<const Value> items) {
    const Value tuple = arena_.NewTuple(items);
    Drop(items);
    Push(tuple);
  }

  void MakeContainer(Kind kind, std::span<const Value> items) {
    const Value container = arena_.NewContainer(kind);
    MoveInto(container, items);
    Push(container);
  }

  void Extend(Kind kind, std::span<const Value> items) {
    Value target = Last(items.size() + 1)[0];
    if (target.is(Kind::kObject)) {
      Value& contents = target.object()->contents;
      if (contents.is(Kind::kNone)) contents = arena_.NewContainer(kind);
      target = contents;
    }
    if (!target.is(kind)) in_.Fail("it adds items to something that cannot hold them");
    MoveInto(target, items);
  }

  void MoveInto(Value container, std::span<const Value> items) {
    if (container.is(Kind::kDict) && items.size() % 2 != 0) in_.Fail("a key lacks its value");
    std::vector<Value>& held = *container.growable_items();
    arena_.Reserve(held, items.size());
    held.insert(held.end(), items.begin(), items.end());
    Drop(items);
  }

  void PushGlobal(std::string_view module, std::string_view name) {
    Push(arena_.NewString(Kind::kGlobal, Cat(module, '.', name)));
  }
  void ReadGlobal() {
    const std::string module = in_.Line();
    PushGlobal(module, in_.Line());
  }
  void StackGlobal() {
    const Value name = Pop();
    const Value module = Pop();
    if (!name.is(Kind::kText) || !module.is(Kind::kText) ||
        name.size() + module.size() > kMaxGlobalBytes) {
      in_.Fail("a class has no proper name");
    }
    PushGlobal(module.text(), name.text());
  }

  void MakeObject(bool called) {
    const Value arguments = Pop();
    const Value callable = Pop();
    if (!arguments.is(Kind::kTuple)) in_.Fail("the arguments of a call are not a tuple");
    Push(arena_.NewObject(
        Kind::kObject,
        AsInProtocol2({.callable = callable, .arguments = arguments, .called = called})));
  }
  // Keywords become the object's entries, so that tensors among them are found.
  void MakeObjectWithKeywords() {
    const Value keywords = Pop();
    MakeObject(/*called=*/false);
    NoteDiscarded(keywords);
    if (keywords.entries().empty()) return;
    for (const Value& item : keywords.entries()) Push(item);
    Extend(Kind::kDict, Last(keywords.entries().size()));
  }
  // An instance of one of Python 2's classic classes.
  void MakeClassicObject(std::span<const Value> items) {
    if (items.empty()) in_.Fail("an opcode lacks its operands");
    MakeTuple(items.subspan(1));
    MakeObject(/*called=*/false);
  }
  void MakeNamedClassicObject(std::span<const Value> items) {
    MakeTuple(items);
    const Value arguments = Pop();
    ReadGlobal();
    Push(arguments);
    MakeObject(/*called=*/false);
  }

  void Build() {
    const Value state = Pop();
    if (!Top().is(Kind::kObject)) in_.Fail("it sets the state of something that is no object");
    NoteDiscarded(std::exchange(Top().object()->state, state));
  }

  void PersistentId(Value id) {
    arena_.Reserve(pickle_.persistent_ids, 1);
    pickle_.persistent_ids.push_back(id);
    Push(arena_.NewObject(Kind::kPersistentId, {.arguments = id}));
  }

  Pickle& pickle_;
  Arena& arena_;
  OperandReader in_;
  Memo memo_;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
};

}  // namespace

Pickle Parse(const Region& source, const OpenOptions& options) {
  Pickle pickle = {source, std::make_unique<Arena>(source, options)};
  Unpickler(pickle, options).Run();
  return pickle;
}

Pickle ParseWhole(const Region& source, const OpenOptions& options) {
  RequireWithinLimit(source.file->path(), "the pickle's size in bytes", source.size(), options,
                     kMaxHeaderBytes);
  Pickle pickle = Parse(source, options);
  if (pickle.size != source.size()) {
    source.Fail(Cat("the pickle is damaged: it stops after ", Count(pickle.size), " of its ",
                    Count(source.size(), "byte")));
  }
  return pickle;
}

}  // namespace ckptest::detail::pickle
