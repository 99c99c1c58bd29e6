// In TorchScript's pickle a parameter looks like any other attribute. Only the source code that is
// saved beside it tells them apart.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "formats/zip/zip_archive.h"

namespace ckptest::detail {

struct ScriptClass {
  std::set<std::string, std::less<>> state;  // The names of its parameters and buffers.
  bool lists_buffers = false;                // Early releases did not.
};

// The module classes, by the names that the pickle has for them: "__torch__.models.Net".
using ScriptClasses = std::map<std::string, ScriptClass, std::less<>>;

ScriptClasses ReadScriptClasses(ZipArchive& zip, const std::string& root,
                                const OpenOptions& options);

}  // namespace ckptest::detail
