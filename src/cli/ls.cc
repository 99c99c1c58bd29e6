#include "cli/ls.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <utility>

#include "ckptest/layout.h"
#include "cli/contents.h"
#include "cli/inputs.h"
#include "cli/json_output.h"
#include "cli/metadata_text.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "dtypes/type_text.h"
#include "text/errors.h"
#include "text/names.h"
#include "text/natural_order.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

using ListedTensors = std::vector<const ListedTensor*>;

// Tensors of one dtype and shape, which share a line.
struct ListedRun {
  std::string pattern;
  ListedTensors members;
};

bool CanBeRead(const Tensor& tensor) { return DataOf(tensor).bytes != nullptr; }

void CountSchemes(const Checkpoint& whole, Listing& listing) {
  try {
    const Checkpoint decoded = Dequantized(whole);
    for (const CheckpointEntry& entry : DataOf(decoded).entries) {
      const Tensor tensor = entry.Resolve();
      if (DataOf(tensor).decoded_from) ++listing.schemes[tensor.encoding()];
    }
  } catch (const IoError&) {
    throw;
  } catch (const ArtifactError& error) {
    listing.scheme_problem = CauseOf(error, Voice::kCommand);
  }
}

Listing MakeListing(const Checkpoint& checkpoint, bool with_stats) {
  std::vector<ValueStats> stats;
  if (with_stats) {
    const Checkpoint readable =
        KeepIf(checkpoint, [](const CheckpointEntry& entry) { return CanBeRead(entry.Resolve()); });
    const Progress progress("reading", BytesOfOnePass(readable));
    stats = StatsOfEach(readable);
  }
  Listing listing = {checkpoint, {}};
  auto next_stats = stats.begin();
  for (const CheckpointEntry& entry : DataOf(checkpoint).entries) {
    listing.tensors.push_back({entry.name, entry.Resolve()});
    ListedTensor& listed = listing.tensors.back();
    if (with_stats && CanBeRead(listed.tensor)) listed.stats = *next_stats++;
  }
  std::sort(listing.tensors.begin(), listing.tensors.end(),
            [](const auto& a, const auto& b) { return InNaturalOrder(a.name, b.name); });
  return listing;
}

std::vector<ListedRun> FoldListed(const ListedTensors& tensors) {
  std::vector<std::string> names;
  for (const ListedTensor* listed : tensors) names.push_back(listed->name);
  std::vector<ListedRun> runs;
  for (NameGroup& group : FoldNames(names)) {
    runs.push_back({std::move(group.pattern), {}});
    for (const std::size_t member : group.members) runs.back().members.push_back(tensors[member]);
  }
  return runs;
}

// A tensor with non-finite values leaves its run, so that its name shows.
std::vector<ListedTensors> SplitByKind(const ListedTensors& tensors) {
  std::map<std::string, std::size_t> places;
  std::vector<ListedTensors> kinds;
  for (const ListedTensor* listed : tensors) {
    const std::string kind =
        Cat(TypeText(listed->tensor.dtype(), listed->tensor.shape()), listed->tensor.encoding(),
            CanBeRead(listed->tensor), listed->stats && listed->stats->nonfinite > 0);
    const auto [place, is_new] = places.emplace(kind, kinds.size());
    if (is_new) kinds.emplace_back();
    kinds[place->second].push_back(listed);
  }
  return kinds;
}

// Folding by name first keeps the layers of one module together, whatever their dtypes.
std::vector<ListedRun> RunsOf(const Listing& listing, bool no_fold) {
  ListedTensors all;
  std::vector<ListedRun> runs;
  for (const ListedTensor& listed : listing.tensors) {
    if (no_fold) {
      runs.push_back({Escape(listed.name), {&listed}});
    } else {
      all.push_back(&listed);
    }
  }
  for (const ListedRun& module : FoldListed(all)) {
    for (const ListedTensors& kind : SplitByKind(module.members)) {
      for (ListedRun& run : FoldListed(kind)) runs.push_back(std::move(run));
    }
  }
  return runs;
}

// In the order of the columns: min, max, rms, zeros, non-finite.
std::vector<Table::Cell> StatsCells(const ListedTensors& members) {
  ValueStats total;
  for (const ListedTensor* listed : members) {
    if (listed->stats) total.Merge(*listed->stats);
  }
  if (total.count == 0) return std::vector<Table::Cell>(5, {"-", Ink::kDim});
  const Summary summary = total.summary();
  const auto finite = static_cast<double>(total.count - total.nonfinite);
  const double zeros = 100 * static_cast<double>(total.zeros) / static_cast<double>(total.count);
  return {{Figure(summary.min)},
          {Figure(summary.max)},
          {Figure(summary.l2_norm / std::sqrt(finite))},
          {FigureBeside(zeros, 100) + '%', total.zeros > 0 ? Ink::kPlain : Ink::kDim},
          {Count(total.nonfinite), total.nonfinite > 0 ? Ink::kRed : Ink::kDim}};
}

// "BF16", or "F32 from gptq-4"
std::string DTypeCellText(const Tensor& tensor) {
  const std::string dtype(Name(tensor.dtype()));
  return tensor.encoding() == dtype ? dtype : Cat(dtype, " from ", tensor.encoding());
}

std::string TensorTableText(const Listing& listing, const LsOptions& options) {
  constexpr auto kRight = Table::Align::kRight;
  std::vector<Table::Column> columns = {{"dtype"}, {"shape"}, {"count", kRight}, {"size", kRight}};
  if (options.stats) {
    for (const char* title : {"min", "max", "rms", "zeros", "non-finite"}) {
      columns.push_back({title, kRight});
    }
  }
  columns.push_back({"name"});
  Table table(columns);
  for (const ListedRun& run : RunsOf(listing, options.no_fold)) {
    const Tensor& first = run.members[0]->tensor;
    const std::int64_t count = std::ssize(run.members);
    std::vector<Table::Cell> cells = {
        {DTypeCellText(first), Ink::kCyan},
        {ShapeText(first.shape())},
        {Count(count)},
        {CanBeRead(first) ? ByteSize(count * TensorBytes(first)) : "-"}};
    if (options.stats) {
      for (Table::Cell& cell : StatsCells(run.members)) cells.push_back(std::move(cell));
    }
    cells.push_back({run.pattern});
    table.AddRow(std::move(cells));
    if (!CanBeRead(first)) table.AddNote(Paint(Ink::kYellow, DataOf(first).unsupported));
  }
  return table.Text();
}

// "Q4_K 3.2 GiB, F32 1.0 MiB"
std::string DTypeSharesText(const Listing& listing) {
  std::map<DType, std::int64_t> bytes;
  for (const ListedTensor& listed : listing.tensors) {
    bytes[listed.tensor.dtype()] += TensorBytes(listed.tensor);
  }
  std::vector<std::pair<DType, std::int64_t>> shares(bytes.begin(), bytes.end());
  std::stable_sort(shares.begin(), shares.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  std::vector<std::string> parts;
  for (const auto& [dtype, size] : shares) parts.push_back(Cat(Name(dtype), ' ', ByteSize(size)));
  return Join(parts, ", ");
}

std::string OverviewText(const Listing& listing) {
  const Artifact& artifact = ArtifactOf(listing.checkpoint);
  std::int64_t values = 0;
  for (const ListedTensor& listed : listing.tensors) {
    if (CanBeRead(listed.tensor)) values += listed.tensor.size();
  }
  Table table({{}, {}});
  const auto add = [&](const char* label, std::string text, Ink ink = Ink::kPlain) {
    if (!text.empty()) table.AddRow({{label, Ink::kDim}, {std::move(text), ink}});
  };
  add("format", std::string(artifact.format.name));
  add("size", Cat(ByteSize(FileBytes(listing.checkpoint)), " in ",
                  Count(std::ssize(artifact.files), "file")));
  add("tensors", Cat(Count(std::ssize(listing.tensors)), ", with ", Count(values, "value")));
  add("dtypes", DTypeSharesText(listing));
  std::vector<std::string> schemes;
  for (const auto& [name, weights] : listing.schemes)
    schemes.push_back(Cat(name, " in ", Count(weights, "weight")));
  add("schemes", Join(schemes, ", "));
  add("schemes", listing.scheme_problem, Ink::kYellow);
  for (const std::string& flaw : artifact.flaws) add("flaw", flaw, Ink::kYellow);
  return Cat(Paint(Ink::kBold, PathText(artifact.path)), '\n', table.Text());
}

std::string ListingSection(std::string_view title, const std::string& lines) {
  return lines.empty() ? "" : Cat('\n', Paint(Ink::kBold, title), '\n', lines);
}

}  // namespace

Reply RunLs(const Settings& settings, const LsOptions& options) {
  const Inputs whole = OpenWhole({options.path}, settings.limits);
  Listing listing = MakeListing(Selected(whole, settings.selection).checkpoints[0], options.stats);
  CountSchemes(whole.checkpoints[0], listing);
  if (settings.json) return {Outcome::kHolds, ListingJson(listing)};
  const std::string tensors = listing.tensors.empty() ? "" : TensorTableText(listing, options);
  return {Outcome::kHolds,
          Cat(OverviewText(listing),
              ListingSection("Metadata", MetadataText(ArtifactOf(listing.checkpoint))),
              ListingSection("Tensors", tensors))};
}

}  // namespace ckptest::detail::cli
