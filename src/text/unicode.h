// Text files as editors and Windows shells save them.
#pragma once

#include <string>
#include <string_view>

namespace ckptest::detail {

// Drops a byte-order mark, and converts UTF-16 of either byte order, which without a mark is told
// by its first character being ASCII. Anything else passes unchanged. Broken UTF-16 gives invalid
// UTF-8, so that whatever parses the text refuses it, and says where.
std::string AsUtf8(std::string_view text);

}  // namespace ckptest::detail
