#include "cli/init.h"

#include <csignal>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "checks/lock/lock_file.h"
#include "cli/check.h"
#include "cli/inputs.h"
#include "cli/json_output.h"
#include "cli/lock.h"
#include "cli/starter.h"
#include "cli/wording.h"
#include "io/atomic_write.h"
#include "io/store.h"
#include "text/text.h"
#include "text/urls.h"

namespace ckptest::detail::cli {
namespace {

[[noreturn]] void ThrowInTheWay(const Path& path) {
  throw UsageError(
      Cat(PathText(path), " exists, and init overwrites nothing; name another folder with -o"));
}

// Relative if it is inside the project, so that the two can move together. A link to a file stays
// a link: its shards are beside the link, not beside the target.
Path PathFromProject(const Path& checkpoint, const Path& folder) {
  if (IsUrl(checkpoint)) return WithoutSecrets(checkpoint);
  const Store& store = StoreOf(checkpoint);
  const Path whole = IsFolder(checkpoint) ? store.RealPath(checkpoint)
                                          : store.RealPath(absolute(checkpoint).parent_path()) /
                                                checkpoint.filename();
  const Path relative = whole.lexically_relative(weakly_canonical(absolute(folder)));
  return relative.empty() || *relative.begin() == ".." ? whole : relative;
}

// Part of a project would stand in the way of the next attempt.
void CreateAllOrNone(const std::vector<Path>& paths, const std::vector<std::string>& contents) {
  // The command ends a moment later in any case.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
  std::size_t created = 0;
  try {
    for (; created < paths.size(); ++created) {
      if (!CreateAtomically(paths[created], contents[created])) ThrowInTheWay(paths[created]);
    }
  } catch (const Error&) {
    for (std::error_code ignored; created > 0; --created) remove(paths[created - 1], ignored);
    throw;
  }
}

std::string OmittedSecretsText(const InitOptions& options) {
  std::string text;
  for (const auto& path :
       {std::optional(options.path), options.source.path, options.source.adapter}) {
    if (!path || WithoutSecrets(*path) == path->native()) continue;
    text += Cat("\nThe test has ", PathText(*path),
                " without its query or password; if those are needed, add them when it runs.\n");
  }
  return text;
}

std::string InitText(const Checkpoint& checkpoint, const InitOptions& options,
                     const std::vector<Path>& paths, const std::vector<CheckResult>& checks) {
  const Path& folder = options.folder;
  std::string text = Cat("Wrote a project that guards ", CheckpointText(checkpoint), ":\n");
  for (const Path& path : paths) text += Cat("  ", PathText(path), '\n');
  for (const CheckResult& check : checks) {
    if (check.outcome == Outcome::kHolds) continue;
    text += Cat("\nThe checkpoint does not pass ", check.name, ", so that test is disabled:\n",
                CheckResultText(check));
  }
  return Cat(text, OmittedSecretsText(options), "\nTo run it",
             folder == "." ? "" : ", in " + PathText(folder),
             ":\n  cmake -B build && cmake --build build && ctest --test-dir build\n");
}

}  // namespace

Reply RunInit(const Settings& settings, const InitOptions& options) {
  if (settings.selection.part)
    throw UsageError("init takes no --part: a test has Partition for that");
  RequireLocalOutput(options.folder);
  std::vector<Path> paths;
  for (const std::string_view name : {kStarterBuildFile, kStarterTestFile, kStarterLockFile}) {
    paths.push_back(options.folder == "." ? Path(name) : options.folder / name);
    if (std::error_code error; exists(symlink_status(paths.back(), error))) {
      ThrowInTheWay(paths.back());
    }
  }
  const Inputs whole = OpenWhole({options.path}, settings.limits);
  const Checkpoint checkpoint = Selected(whole, settings.selection).checkpoints[0];
  const std::optional<Source> source = OpenSource(options.source, settings);
  const Lock lock = LockWithProgress(checkpoint);
  Starter starter = {options.path, CheckSoundness(checkpoint), options.source};
  if (source) {
    const SourceScope scope = ScopeOf(whole.checkpoints[0], *source, settings.selection);
    starter.source.ignore = scope.ignore;
    starter.fidelity = CheckFidelity(scope, *source);
  }
  std::vector<CheckResult> checks = starter.soundness;
  checks.insert(checks.end(), starter.fidelity.begin(), starter.fidelity.end());

  std::error_code error;
  create_directories(options.folder, error);
  if (error) ThrowArtifactError(options.folder, "the folder cannot be made: " + error.message());
  starter.checkpoint = PathFromProject(options.path, options.folder);
  for (std::optional<Path>* path : {&starter.source.path, &starter.source.adapter}) {
    if (*path) *path = PathFromProject(**path, options.folder);
  }
  std::string lock_text;
  WriteLockFile(DataOf(lock), [&](std::int64_t, std::string_view piece) { lock_text += piece; });
  CreateAllOrNone(paths,
                  {StarterBuildText(), StarterTestText(starter, settings), std::move(lock_text)});
  return {Outcome::kHolds, settings.json ? WrittenJson(checkpoint, paths, checks)
                                         : InitText(checkpoint, options, paths, checks)};
}

}  // namespace ckptest::detail::cli
