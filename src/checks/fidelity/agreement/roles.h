// What a tensor's name says of its job in a layer, in transformers' families and in a GGUF.
#pragma once

#include <cstdint>
#include <string_view>

namespace ckptest::detail {

// The length of an axis, in terms of the settings.
enum class Axis : std::uint8_t {
  kAny,
  kWidth,
  kQueries,  // Heads times their size.
  kKeys,
  kValues,
  kQueriesKeysValues,
  kAttended,  // Heads times the size of a value.
  kHeadNorm,  // One head, or all of them.
  kQueryRank,
  kKvRank,
  kFfn,
  kTwiceFfn,
  kExpert,
  kTwiceExpert,
  kExperts,
};

// A part of a layer. It is named in a message if it is lacking.
enum Piece : std::uint16_t {
  kQueryPiece = 1 << 0,
  kKeyPiece = 1 << 1,
  kValuePiece = 1 << 2,
  kOutputPiece = 1 << 3,
  kUpPiece = 1 << 4,
  kDownPiece = 1 << 5,
  kExpertUpPiece = 1 << 6,
  kExpertDownPiece = 1 << 7,
  kRouterPiece = 1 << 8,
  kSharedUpPiece = 1 << 9,
  kSharedDownPiece = 1 << 10,
};

std::string_view PieceText(Piece piece);

struct Role {
  std::string_view owners;  // Alternatives, with spaces between them. "-" is the layer itself.
  std::string_view words;
  Axis rows = Axis::kAny;  // A vector has only these.
  Axis columns = Axis::kAny;
  unsigned is = 0;     // Pieces.
  unsigned needs = 0;  // The pieces that its layer must have too.
};

// For "self_attn.q_proj", the owner is "self_attn" and the word "q_proj". Null if it is unknown.
const Role* FindRole(std::string_view owner, std::string_view word);

}  // namespace ckptest::detail
