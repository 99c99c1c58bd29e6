// The opcodes of pickle protocols 0 to 5, by the names in Python's pickletools.
#pragma once

#include <cstdint>

namespace ckptest::detail::pickle {

// clang-format off
enum class Opcode : std::uint8_t {
  kProto = 0x80, kFrame = 0x95, kStop = '.',
  kMark = '(', kPop = '0', kPopMark = '1', kDup = '2',
  kBinPut = 'q', kLongBinPut = 'r', kMemoize = 0x94, kBinGet = 'h', kLongBinGet = 'j',
  kPut = 'p', kGet = 'g',

  kNone = 'N', kNewTrue = 0x88, kNewFalse = 0x89,
  kInt = 'I', kBinInt = 'J', kBinInt1 = 'K', kBinInt2 = 'M', kLong1 = 0x8a, kLong4 = 0x8b,
  kLong = 'L', kBinFloat = 'G', kFloat = 'F',

  kShortBinUnicode = 0x8c, kBinUnicode = 'X', kBinUnicode8 = 0x8d,
  kShortBinString = 'U', kBinString = 'T', kString = 'S', kUnicode = 'V',
  kShortBinBytes = 'C', kBinBytes = 'B', kBinBytes8 = 0x8e, kByteArray8 = 0x96,

  kEmptyTuple = ')', kTuple1 = 0x85, kTuple2 = 0x86, kTuple3 = 0x87, kTuple = 't',
  kEmptyList = ']', kList = 'l', kAppend = 'a', kAppends = 'e',
  kEmptyDict = '}', kDict = 'd', kSetItem = 's', kSetItems = 'u',
  kEmptySet = 0x8f, kAddItems = 0x90, kFrozenSet = 0x91,

  kGlobal = 'c', kStackGlobal = 0x93, kExt1 = 0x82, kExt2 = 0x83, kExt4 = 0x84,
  kReduce = 'R', kNewObj = 0x81, kNewObjEx = 0x92, kObj = 'o', kInst = 'i', kBuild = 'b',
  kBinPersId = 'Q', kPersId = 'P',
};
// clang-format on

}  // namespace ckptest::detail::pickle
