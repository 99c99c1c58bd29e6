#include "cli/out_of_memory.h"

#include <unistd.h>

#include <mutex>
#include <new>
#include <string>

#include "cli/command.h"
#include "cli/json_output.h"
#include "cli/terminal.h"
#include "cli/wording.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

// The words are ready beforehand, since there will be no memory to build them in.
struct LastWords {
  bool json = false;
  std::mutex mutex;
  std::string error;
  std::string output;
} last_words;

// Static objects, such as CLI11's, allocate before main begins.
[[gnu::constructor(101)]] void HandleOutOfMemoryAtStart() {
  std::set_new_handler([] {
    WriteAll(STDERR_FILENO, "ckptest: there is not enough memory to start\n");
    _exit(static_cast<int>(Outcome::kError));
  });
}

}  // namespace

void HandleOutOfMemory(bool json) {
  last_words.json = json;
  NameIfOutOfMemory({});
  std::set_new_handler(ExitOutOfMemory);
}

void NameIfOutOfMemory(const std::vector<Path>& paths) {
  std::vector<std::string> names;
  names.reserve(paths.size());
  for (const Path& path : paths) names.push_back(PathText(path));
  const std::string message =
      Cat(Join(names, ", "), names.empty() ? "" : ": ", "there is not enough memory");
  std::string error = ErrorLine(message);
  std::string output = last_words.json ? ErrorJson(message) : "";
  const std::lock_guard lock(last_words.mutex);
  last_words.error.swap(error);
  last_words.output.swap(output);
}

void ExitOutOfMemory() {
  last_words.mutex.lock();  // For good, so that only one thread speaks.
  WriteAll(STDERR_FILENO, last_words.error);
  WriteAll(STDOUT_FILENO, last_words.output);
  _exit(static_cast<int>(Outcome::kError));
}

}  // namespace ckptest::detail::cli
