// The first line names a file under tests/data/dcp, such as "dcp/four_ranks/.metadata". The rest
// takes its place in that checkpoint.
#include <filesystem>

#include "harness.h"

void ckptest::fuzz::Fuzz(std::string_view input) {
  static const std::set<Path> names = CopyToScratch({"dcp"});
  const auto [first_line, content] = SplitFirstLine(input);
  const auto name = names.find(first_line);
  if (name == names.end() || std::filesystem::is_directory(DataPath(*name))) return;
  const Replacement replacement(*name, content);
  Exercise(ScratchFolder() / name->parent_path());
}
