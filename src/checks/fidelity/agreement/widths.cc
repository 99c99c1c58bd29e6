#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "checks/fidelity/agreement/rules.h"

namespace ckptest::detail {
namespace {

// The lengths that an axis may have: several, if the layers differ. None if it is unknown.
struct Lengths {
  std::set<double> allowed;  // In double, no product of settings overflows.
  std::string because;
  bool is_computed = false;

  std::string Text() const {
    if (!is_computed || allowed.size() != 1) return because;
    return Cat("the ", Figure(*allowed.begin(), 12), " of ", because);
  }
};

Lengths Combine(const Lengths& left, const Lengths& right, char operation) {
  constexpr std::size_t kMostLengths = 4096;
  Lengths result = {
      {}, Cat(left.because, operation == '*' ? " times " : ", plus ", right.because), true};
  if (left.allowed.size() * right.allowed.size() > kMostLengths) return result;
  for (const double a : left.allowed) {
    for (const double b : right.allowed) result.allowed.insert(operation == '*' ? a * b : a + b);
  }
  return result;
}

Lengths Either(Lengths first, const Lengths& second) {
  if (second.allowed.empty()) return {};
  if (!first.allowed.empty()) first.allowed.insert(second.allowed.begin(), second.allowed.end());
  return first;
}

Lengths Twice(const Lengths& lengths) {
  return {Combine(lengths, lengths, '+').allowed, "twice " + lengths.because, true};
}

class WidthAuditor {
 public:
  WidthAuditor(const Tower& tower, Audit& audit) : tower_(tower), audit_(audit) {}

  void Run() {
    RequireMultiple("heads", "kv_heads");
    const Stated* head_size = tower_.model.Find("head_size");
    if (head_size != nullptr && head_size->basis == Basis::kImplied &&
        tower_.model.Size("head_size") ==
            tower_.model.Size("width") / std::max<std::int64_t>(tower_.model.Size("heads"), 1)) {
      RequireMultiple("width", "heads");
    }
    RequireAtMost("experts_used", "experts");
    if (!tower_.model.config) RequireAtMost("rope_dimensions", "head_size");
    DeriveAxes();
    for (const auto& [number, layer] : tower_.stack->layers) {
      if (number >= tower_.model.Size("layers")) break;
      for (const LayerTensor& tensor : layer) Fit(tensor);
    }
    for (const auto& [because, tensors] : misfits_) {
      audit_.Add(
          tower_.is_familiar,
          Cat(NameText(tensors[0]->name), " is ", ShapeText(tensors[0]->shape),
              ", which does not fit ", because,
              tensors.size() > 1 ? Cat(" (and ", Count(tensors.size() - 1, "more tensor"), ")")
                                 : ""));
    }
    if (fitted_ > 0) audit_.checked.push_back(Cat(Count(fitted_, "shape"), " in them"));
  }

 private:
  void RequireMultiple(std::string_view whole, std::string_view part) {
    const std::int64_t divisor = tower_.model.Size(part);
    if (divisor > 0 && tower_.model.Size(whole) % divisor != 0) {
      audit_.Add(tower_.is_familiar,
                 Cat(Assignment(*tower_.model.Find(whole)), " is not a multiple of ",
                     Assignment(*tower_.model.Find(part))));
    }
  }

  void RequireAtMost(std::string_view part, std::string_view whole) {
    if (const std::int64_t most = tower_.model.Size(whole);
        most > 0 && tower_.model.Size(part) > most) {
      audit_.Add(tower_.is_familiar, Cat(Assignment(*tower_.model.Find(part)), " is more than ",
                                         Assignment(*tower_.model.Find(whole))));
    }
  }

  Lengths Setting(std::string_view name) const {
    const Stated* stated = tower_.model.Find(name);
    if (stated == nullptr || stated->basis == Basis::kGuessed) return {};
    Lengths lengths = {{}, Assignment(*stated)};
    for (const nlohmann::json& item : stated->value) {  // A number is a range of itself.
      if (item.is_number()) lengths.allowed.insert(item.get<double>());
    }
    return lengths;
  }

  // If the settings do not give it, the first attention output does.
  Lengths HeadSize(std::string_view name) const {
    Lengths size = Setting(name);
    if (!size.allowed.empty()) {
      const Lengths global = Setting("global_head_size");
      return global.allowed.empty() ? size : Either(size, global);
    }
    const std::int64_t heads = tower_.model.Size("heads");
    for (const LayerTensor& tensor : tower_.stack->layers.begin()->second) {
      if (heads == 0 || tensor.role == nullptr || tensor.role->columns != Axis::kAttended ||
          tensor.shape.size() != 2 || tensor.is_in_foreign_unit) {
        continue;
      }
      const std::int64_t found = tensor.shape[1] / heads;
      return {{static_cast<double>(found)}, Cat("a head size of ", found)};
    }
    return {};
  }

  void DeriveAxes() {
    const Lengths heads = tower_.Sets("pruned_heads") ? Lengths() : Setting("heads");
    const bool kv_heads_vary = tower_.Sets("pruned_heads") || tower_.Sets("per_layer_config") ||
                               tower_.Sets("num_global_key_value_heads");
    const Lengths kv_heads = kv_heads_vary ? Lengths() : Setting("kv_heads");
    const Lengths head = HeadSize("head_size");
    const Lengths value = HeadSize("value_size");
    const Lengths queries = Combine(heads, head, '*');
    const Lengths keys = Combine(kv_heads, head, '*');
    const Lengths values = Combine(kv_heads, value, '*');
    const Lengths ffn = Setting("ffn_width");
    axes_ = {
        {Axis::kWidth, Setting("width")},
        {Axis::kQueries, Either(queries, Twice(queries))},  // Some have a gate for each query.
        {Axis::kKeys, keys},
        {Axis::kValues, values},
        {Axis::kQueriesKeysValues,
         {Combine(queries, Combine(keys, values, '+'), '+').allowed,
          Cat(heads.because, ", ", kv_heads.because, " and ", head.because), true}},
        {Axis::kAttended, Combine(heads, value, '*')},
        {Axis::kHeadNorm, Either(head, Either(queries, keys))},
        {Axis::kQueryRank, Setting("query_rank")},
        {Axis::kKvRank, Setting("kv_rank")},
        {Axis::kFfn, tower_.Sets("use_double_wide_mlp") ? Either(ffn, Twice(ffn)) : ffn},
        {Axis::kTwiceFfn, Twice(ffn)},
        {Axis::kExpert, Setting("expert_width")},
        {Axis::kTwiceExpert, Twice(Setting("expert_width"))},
        {Axis::kExperts, Setting("experts")},
    };
    // An up projection may hold its gate too, under the same name.
    up_rows_ = Either(axes_[Axis::kFfn], Twice(ffn));
  }

  static bool Allows(const Lengths& lengths, std::int64_t length) {
    return lengths.allowed.empty() || lengths.allowed.contains(static_cast<double>(length));
  }

  void Fit(const LayerTensor& tensor) {
    const Role* role = tensor.role;
    if (role == nullptr || tensor.is_in_foreign_unit || tensor.shape.empty()) return;
    const bool is_up = role->is == kUpPiece && role->rows == Axis::kFfn;
    std::vector<const Lengths*> wanted = {is_up ? &up_rows_ : &axes_[role->rows]};
    if (role->columns != Axis::kAny && !tensor.is_bias) wanted.push_back(&axes_[role->columns]);
    Shape shape = tensor.shape;
    const bool is_stacked =
        !tensor.expert && (role->needs & kRouterPiece) != 0 && role->is != kRouterPiece;
    if (role->rows == Axis::kHeadNorm) shape = {shape.back()};
    if (role->columns == Axis::kAny && !is_stacked) shape.resize(1);
    if (shape.size() != wanted.size() + (is_stacked ? 1 : 0)) return;

    // GPT-2's matrices, and some families' stacks of experts, have the inputs first.
    const bool may_be_turned =
        (is_stacked && tower_.model.config) || tensor.pattern.find(".c_") != std::string::npos;
    const std::size_t last = shape.size() - 1;
    if (may_be_turned && wanted.size() == 2 &&
        Allows(*wanted[0], shape[last]) + Allows(*wanted[1], shape[last - 1]) >
            Allows(*wanted[0], shape[last - 1]) + Allows(*wanted[1], shape[last])) {
      std::swap(wanted[0], wanted[1]);
    }
    if (is_stacked) wanted.insert(wanted.begin(), &axes_[Axis::kExperts]);
    if (std::ranges::all_of(wanted, [](auto* each) { return each->allowed.empty(); })) return;
    ++fitted_;
    // A wrong width explains the other axis too, if the head size follows from it.
    const Lengths* wrong = nullptr;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (Allows(*wanted[axis], shape[axis])) continue;
      if (wrong == nullptr || wanted[axis] == &axes_[Axis::kWidth]) wrong = wanted[axis];
    }
    if (wrong != nullptr) misfits_[wrong->Text()].push_back(&tensor);
  }

  const Tower& tower_;
  Audit& audit_;
  std::map<Axis, Lengths> axes_;
  Lengths up_rows_;
  std::int64_t fitted_ = 0;
  std::map<std::string, std::vector<const LayerTensor*>> misfits_;  // By what they do not fit.
};

}  // namespace

void AuditWidths(const Tower& tower, Audit& audit) { WidthAuditor(tower, audit).Run(); }

}  // namespace ckptest::detail
