// The outcome of a check that could be judged. The matchers and the command both print these.
#pragma once

#include <functional>
#include <string>
#include <utility>

namespace ckptest::detail {

struct Verdict {
  bool holds = false;
  // A clause to follow the printed subject ("where 3 of 8 tensors fail"), and perhaps more Lines.
  // It runs only if somebody will read it, so it may diagnose. It owns all that it refers to. On a
  // pass it must be cheap, and says what was checked: a failed Not() prints that.
  std::function<std::string()> explain;
};

inline Verdict Holds(std::string text) {
  return {true, [text = std::move(text)] { return text; }};
}

inline Verdict Violated(std::string text) {
  return {false, [text = std::move(text)] { return text; }};
}

}  // namespace ckptest::detail
