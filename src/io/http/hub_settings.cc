#include "io/http/hub_settings.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "io/http/exchange.h"

namespace ckptest::detail {
namespace {

std::string VariableOr(const char* name, const std::string& usual) {
  const std::string value = EnvironmentText(name);
  return value.empty() ? usual : value;
}

bool VariableIsTrue(const char* name) {
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"}, [&](const char* word) {
    return strcasecmp(EnvironmentText(name).c_str(), word) == 0;
  });
}

std::string SavedHubToken() {
  const std::string home =
      VariableOr("HF_HOME", VariableOr("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  std::string file = VariableOr("HF_TOKEN_PATH", home + "/token");
  if (file.starts_with("~/")) file.replace(0, 1, EnvironmentText("HOME"));
  std::string token;
  std::ifstream(file) >> token;
  return token;
}

}  // namespace

std::optional<Url> HubEndpoint() {
  std::optional<Url> endpoint = Url::Parse(VariableOr("HF_ENDPOINT", "https://huggingface.co"));
  if (endpoint) endpoint->path.erase(endpoint->path.find_last_not_of('/') + 1);
  return endpoint;
}

std::string HubToken() {
  if (VariableIsTrue("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string token = VariableOr("HF_TOKEN", EnvironmentText("HUGGING_FACE_HUB_TOKEN"));
  // A line break would end the header.
  std::erase_if(token, [](unsigned char letter) { return letter <= ' '; });
  return token.empty() ? SavedHubToken() : token;
}

bool HubIsOffline() { return VariableIsTrue("HF_HUB_OFFLINE"); }

}  // namespace ckptest::detail
