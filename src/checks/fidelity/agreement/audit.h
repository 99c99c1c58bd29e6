// What the rules of this folder find. All of it is escaped.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "models/config/description.h"
#include "text/json.h"
#include "text/text.h"

namespace ckptest::detail {

struct Audit {
  std::vector<std::string> faults;   // A line each.
  std::vector<std::string> checked;  // These two complete "it checked": "30 whole layers".
  std::vector<std::string> unchecked;
  // What would be a fault in a known family, but may be the way of an unknown one.
  std::vector<std::string> doubts;

  void Add(bool is_sure, std::string line) {
    (is_sure ? faults : doubts).push_back(std::move(line));
  }
};

// "hidden_size = 64", or "head_dim = 16 (by default)".
inline std::string Assignment(const Stated& stated) {
  return Cat(NameText(stated.key), " = ", BriefJson(stated.value),
             stated.basis == Basis::kWritten ? "" : " (by default)");
}

}  // namespace ckptest::detail
