// The variables of huggingface_hub, read as it reads them.
#pragma once

#include <optional>
#include <string>

#include "io/http/url.h"

namespace ckptest::detail {

// HF_ENDPOINT, with no slash at the end of its path. Nothing if it is no URL.
std::optional<Url> HubEndpoint();

// HF_TOKEN, or else what `hf auth login` has saved. Empty if there is none.
std::string HubToken();

bool HubIsOffline();  // HF_HUB_OFFLINE

}  // namespace ckptest::detail
