#include "second_run.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "tensor/data.h"

namespace ckptest::detail {
namespace {

// GoogleTest has no hook for "this assertion has failed", and the listener does not tell: AllOf
// passes an interested one on the first run too. But it describes the matcher into the report that
// it has begun. If a later GoogleTest begins it otherwise, the data is merely read twice.
bool IsFailureReport(std::ostream& out) {
  const auto* text = dynamic_cast<const std::stringstream*>(&out);
  return text != nullptr && text->str().starts_with("Value of: ");
}

// Expires when the stream is destroyed.
std::weak_ptr<void> LifeOf(std::ostream& out) {
  using Token = std::shared_ptr<void>;
  static const int slot = std::ios_base::xalloc();
  if (out.pword(slot) == nullptr) {
    out.pword(slot) = new Token(std::make_shared<char>());
    out.register_callback(
        [](std::ios_base::event event, std::ios_base& stream, int index) {
          if (event == std::ios_base::erase_event) delete static_cast<Token*>(stream.pword(index));
          if (event != std::ios_base::imbue_event) stream.pword(index) = nullptr;
        },
        slot);
  }
  return *static_cast<Token*>(out.pword(slot));
}

}  // namespace

SubjectKey::SubjectKey(const Tensor& tensor) : values_{IdentityOf(tensor)} {}
SubjectKey::SubjectKey(const Checkpoint& checkpoint) : values_{IdentityOf(checkpoint)} {}

SubjectKey::SubjectKey(const std::map<double, Checkpoint>& runs) {
  for (const auto& [label, checkpoint] : runs) {
    labels_.push_back(label);
    values_.push_back(IdentityOf(checkpoint));
  }
}

bool SubjectKey::operator==(const SubjectKey& other) const {
  const auto same = [](const auto& a, const auto& b) {
    return !a.owner_before(b) && !b.owner_before(a);
  };
  return labels_ == other.labels_ && std::ranges::equal(values_, other.values_, same);
}

void SecondRunMemo::Keep(std::shared_ptr<Judgement> judgement) {
  const std::lock_guard lock(mutex_);
  by_thread_[std::this_thread::get_id()] = {std::move(judgement)};
}

void SecondRunMemo::NoticeDescription(std::ostream& out) {
  if (!IsFailureReport(out)) return;
  const std::lock_guard lock(mutex_);
  by_thread_[std::this_thread::get_id()].report = LifeOf(out);
}

std::shared_ptr<Judgement> SecondRunMemo::Recall(const SubjectKey& subject) {
  const std::lock_guard lock(mutex_);
  const auto kept = by_thread_.find(std::this_thread::get_id());
  if (kept == by_thread_.end()) return nullptr;
  const auto& [judgement, report] = kept->second;
  if (judgement && !report.expired() && judgement->subject == subject) return judgement;
  by_thread_.erase(kept);
  return nullptr;
}

}  // namespace ckptest::detail
