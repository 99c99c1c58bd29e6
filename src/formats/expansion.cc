#include "formats/expansion.h"

#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail {

void RequireBoundedExpansion(const std::filesystem::path& path, std::string_view what,
                             std::int64_t bytes, std::int64_t own_bytes,
                             const OpenOptions& options) {
  if (bytes <= SaturatingProduct(own_bytes, options.max_expansion)) return;
  ThrowOverLimit(path,
                 Cat(what, " would expand ", ByteSize(own_bytes), " to ", ByteSize(bytes),
                     ", over the limit of ", Count(options.max_expansion, "time"), " its size"),
                 kMaxExpansion);
}

}  // namespace ckptest::detail
