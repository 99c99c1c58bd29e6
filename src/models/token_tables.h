// What a tensor's name says about the matrices that have a row for each token.
#pragma once

#include <initializer_list>
#include <string_view>

namespace ckptest::detail {

bool IsTokenEmbedding(std::string_view name);
bool IsOutputHead(std::string_view name);  // Its bias too.

inline bool IsTokenTable(std::string_view name) {
  return IsTokenEmbedding(name) || (IsOutputHead(name) && name.ends_with(".weight"));
}

// "mlp.up" for "mlp.up.weight".
std::string_view ModuleOfTensor(std::string_view name);

// Whether one of the endings is the whole name, or follows a dot.
bool EndsInOneOf(std::string_view name, std::initializer_list<std::string_view> endings);

}  // namespace ckptest::detail
