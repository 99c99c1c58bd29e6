// The outcome of a check that could be judged. The matchers and the command both print these.
#pragma once

#include <string>
#include <utility>

#include "text/voice.h"

namespace ckptest::detail {

struct Verdict {
  bool holds = false;
  // A clause about the subject ("where 3 of 8 tensors fail"), and perhaps more Lines. It runs only
  // if somebody will read it, so it may diagnose. It owns all that it refers to. On a pass it must
  // be cheap, and says what was checked: a failed Not() prints that.
  Wording explain;
};

// The two openings that most explanations have, before a text that is the same in each voice.
inline Wording Where(std::string clause) {
  return [clause = std::move(clause)](Voice voice) { return Where(voice) + clause; };
}
inline Wording Which(std::string predicate) {
  return [predicate = std::move(predicate)](Voice voice) { return Which(voice) + predicate; };
}

inline Verdict Holds(Wording explain) { return {true, std::move(explain)}; }
inline Verdict Violated(Wording explain) { return {false, std::move(explain)}; }

// For the checks that only a test can run, and so have one voice.
inline Verdict Holds(std::string text) {
  return Holds([text = std::move(text)](Voice) { return text; });
}
inline Verdict Violated(std::string text) {
  return Violated([text = std::move(text)](Voice) { return text; });
}

}  // namespace ckptest::detail
