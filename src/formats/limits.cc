#include "formats/limits.h"

#include <utility>

#include "text/errors.h"
#include "text/text.h"
#include "text/voice.h"

namespace ckptest::detail {

void RequireUsableLimits(const OpenOptions& options) {
  for (const OpenLimit& limit : kOpenLimits) {
    if (options.*limit.field >= 0) continue;
    ThrowUsageError([&](Voice voice) {
      return Cat(Say(voice, Cat("OpenOptions::", limit.name), limit.flag),
                 " is negative: ", options.*limit.field);
    });
  }
}

void ThrowOverLimit(const Path& path, std::string_view cause, const OpenLimit& limit,
                    const OpenLimit* also) {
  ThrowArtifactError(path, [&](Voice voice) {
    return Cat(cause, "; if the file is sound, raise ",
               Say(voice, Cat("OpenOptions::", limit.name), limit.flag),
               also != nullptr ? ", and perhaps " + Say(voice, also->name, also->flag) : "");
  });
}

void ThrowOverLimit(const Region& where, std::string_view cause, const OpenLimit& limit) {
  ThrowOverLimit(where.file->path(), Cat(where.label, where.label.empty() ? "" : ": ", cause),
                 limit);
}

void RequireWithinLimit(const Path& path, std::string_view what, std::uint64_t value,
                        const OpenOptions& options, const OpenLimit& limit) {
  if (std::cmp_less_equal(value, options.*limit.field)) return;
  ThrowOverLimit(path, Cat(what, " is ", value, ", over the limit of ", options.*limit.field),
                 limit);
}

}  // namespace ckptest::detail
