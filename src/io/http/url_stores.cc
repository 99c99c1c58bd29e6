#include "io/url_stores.h"

#include "io/http/hub_address.h"
#include "io/http/hub_store.h"
#include "io/http/web_store.h"

namespace ckptest::detail {

// A neighbour of a plain file is a plain file too, however much its name looks like the Hub's.
const Store& StoreOfUrl(const std::filesystem::path& url) {
  return IsPinnedWebPath(url) || !HubAddress::Of(url) ? WebStore() : HubStore();
}

}  // namespace ckptest::detail
