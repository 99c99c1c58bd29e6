// A failing EXPECT_THAT runs its matcher, describes it, and runs it again to explain. This keeps a
// verdict for that second run, and for nothing else: whatever a new assertion might see changed
// (a file, borrowed memory, what a callback returns), it is measured anew.
#pragma once

#include <iosfwd>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "checks/verdict.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// Tells subjects apart. An address would not: a loop's next subject is often made where the last
// was.
class SubjectKey {
 public:
  explicit SubjectKey(const Tensor& tensor);
  explicit SubjectKey(const Checkpoint& checkpoint);
  explicit SubjectKey(const std::map<double, Checkpoint>& runs);

  bool operator==(const SubjectKey& other) const;

 private:
  std::vector<std::weak_ptr<const void>> values_;
  std::vector<double> labels_;
};

struct Judgement {
  SubjectKey subject;
  Verdict verdict;
  std::optional<std::string> explanation = {};  // Once somebody has asked for it.
};

// Each thread's last judgement.
class SecondRunMemo {
 public:
  void Keep(std::shared_ptr<Judgement> judgement);

  // Call it with each stream that the matcher is described to.
  void NoticeDescription(std::ostream& out);

  // Null unless the assertion that was judged last has failed, and its report is still being
  // written.
  std::shared_ptr<Judgement> Recall(const SubjectKey& subject);

 private:
  struct Kept {
    std::shared_ptr<Judgement> judgement;
    std::weak_ptr<void> report = {};
  };

  std::mutex mutex_;
  std::map<std::thread::id, Kept> by_thread_;
};

}  // namespace ckptest::detail
