#include "io/url_stores.h"

#include "text/errors.h"

namespace ckptest::detail {

// An IoError, because the file may well be there.
const Store& StoreOfUrl(const std::filesystem::path& url) {
  ThrowIoError(url,
               "this ckptest was built without libcurl, so it reads no URLs; install libcurl, and "
               "build it again with -DCKPTEST_REMOTE=ON");
}

}  // namespace ckptest::detail
