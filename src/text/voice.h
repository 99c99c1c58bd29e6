// The two front ends word a few things differently. A test has calls to offer as advice, and
// GoogleTest prints the subject before each explanation. The command has flags, and prints whole
// sentences. So a message that differs is built for a Voice, and is never rewritten afterwards:
//
//   Cat(Where(voice), "3 tensors fail; ", Say(voice, "use MatchesLock", "leave --relerr out"))
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace ckptest::detail {

enum class Voice { kCpp, kCommand };

// A message that can be had in either voice.
using Wording = std::function<std::string(Voice)>;

inline std::string Say(Voice voice, std::string_view in_cpp, std::string_view in_command) {
  return std::string(voice == Voice::kCpp ? in_cpp : in_command);
}

// How an explanation begins: before a clause with a subject of its own, and before a verb.
inline std::string Where(Voice voice) { return Say(voice, "where ", ""); }
inline std::string Which(Voice voice) { return Say(voice, "which ", "it "); }

}  // namespace ckptest::detail
