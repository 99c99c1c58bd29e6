#include "cli/metadata_text.h"

#include <nlohmann/json.hpp>

#include "cli/terminal.h"
#include "text/json.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

constexpr std::int64_t kMostMetadataKeys = 80;
constexpr std::size_t kMetadataValueWidth = 56;

std::string MetadataValueText(const nlohmann::json& value) {
  // Seven digits show an f32 as its author wrote it: 1e-05, not 9.999999747378752e-06.
  if (value.is_number_float()) return Figure(value.get<double>(), 7);
  std::string text = BriefJson(value);
  if (value.is_structured() && TextWidth(text) > kMetadataValueWidth) {
    text = Cat(Count(std::ssize(value), value.is_array() ? "item" : "key"), ": ", text);
  }
  return CutToWidth(text, kMetadataValueWidth);
}

}  // namespace

std::string MetadataText(const Artifact& artifact) {
  if (!artifact.metadata) return "";
  const nlohmann::json metadata = artifact.metadata();
  Table table({{}, {}});
  std::int64_t shown = 0;
  for (const auto& item : metadata.items()) {
    if (shown == kMostMetadataKeys) break;
    table.AddRow({{NameText(item.key()), Ink::kDim}, {MetadataValueText(item.value())}});
    ++shown;
  }
  const std::int64_t rest = std::ssize(metadata) - shown;
  if (rest == 0) return table.Text();
  return Cat(table.Text(), "  and ", Count(rest, "more key"), "; --json has them all\n");
}

}  // namespace ckptest::detail::cli
