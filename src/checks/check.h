// A check is a value that can be planned. It says what it needs of each tensor, its accumulators
// absorb the chunks, and it concludes. The matchers and the command run the same ones:
//
//   const Verdict verdict = Judge(HealthCheck(), checkpoint);
//   const std::vector<Ruling> both = JudgeTogether({HealthCheck(), LockCheck(lock)}, checkpoint);
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "checks/verdict.h"
#include "ckptest/checkpoint.h"
#include "tensor/pass.h"

namespace ckptest::detail {

// One check at work on one checkpoint. Any step throws Error if the check cannot be judged.
class Inspection {
 public:
  virtual ~Inspection() = default;

  // Called for each tensor, in name order.
  virtual void Plan(const PassEntry& entry, Jobs& jobs) = 0;

  // Called once, when every job has finished.
  virtual Verdict Conclude() = 0;
};

struct Check {
  std::string name;         // Its matcher's: "IsIntact".
  std::string description;  // These two complete a sentence about the subject: "is intact".
  std::string negation;
  std::function<std::unique_ptr<Inspection>(const Checkpoint&)> start = {};
};

// A Check::start that makes a Kind(checkpoint, arguments...).
template <class Kind, class... Arguments>
auto Starting(Arguments... arguments) {
  return [... arguments = std::move(arguments)](const Checkpoint& checkpoint) {
    return std::make_unique<Kind>(checkpoint, arguments...);
  };
}

Verdict Judge(const Check& check, const Checkpoint& checkpoint);

// The same for a caller that wants the inspection's figures too.
Verdict Judge(Inspection& inspection, const Checkpoint& checkpoint);

// A verdict, or the reason why there is none.
class Ruling {
 public:
  explicit Ruling(const std::function<Verdict()>& judge);

  const Verdict& verdict() const;  // Throws the Error, if there was one.

 private:
  Verdict verdict_;
  std::exception_ptr error_;
};

// In one pass, and with the results that each would have alone. An IoError is thrown, since it
// says nothing about any of them.
std::vector<Ruling> JudgeTogether(const std::vector<Check>& checks, const Checkpoint& checkpoint);

// For a check that takes one tensor too: a checkpoint of it, under the name that it has in a file.
Checkpoint AloneInCheckpoint(const Tensor& tensor);

}  // namespace ckptest::detail
