#include "formats/shards/ranks.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <exception>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string_view>

#include "ckptest/error.h"
#include "formats/json_text.h"
#include "formats/shards/shard_names.h"
#include "io/store.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr int kRankDigits = 2;
constexpr std::int64_t kMostRanks = 100;

std::optional<NumberedName> ParseRankName(std::string_view name) {
  for (const std::string_view prefix : {"consolidated.", "mp_rank_"}) {
    if (!name.starts_with(prefix)) continue;
    const char* const digits = name.data() + prefix.size();
    std::uint32_t rank = 0;
    const auto [end, error] = std::from_chars(digits, name.data() + name.size(), rank);
    if (error != std::errc() || end - digits != kRankDigits) break;
    return NumberedName{std::string(prefix), rank, kRankDigits,
                        std::string(name.substr(prefix.size() + kRankDigits))};
  }
  return std::nullopt;
}

std::set<std::int64_t> RanksAmong(const std::vector<std::string>& names, const NumberedName& like) {
  std::set<std::int64_t> ranks;
  for (const std::string& name : names) {
    const std::optional<NumberedName> rank = ParseRankName(name);
    if (rank && rank->prefix == like.prefix && rank->suffix == like.suffix) {
      ranks.insert(rank->number);
    }
  }
  return ranks;
}

std::vector<std::string> AbsentRanks(const NumberedName& like,
                                     const std::set<std::int64_t>& present, std::int64_t count) {
  std::vector<std::string> absent;
  for (std::int64_t rank = 0; rank < count; ++rank) {
    if (!present.contains(rank)) absent.push_back(like.Sibling(rank));
  }
  return absent;
}

// The rows of a whole query projection, as the params.json of Llama and Mistral gives them, or 0.
double WholeQueryRows(const Path& params_path, const OpenOptions& options) {
  if (!IsFile(params_path)) return 0;
  nlohmann::json params;
  try {
    params = ReadJsonFile(params_path, options);
  } catch (const IoError&) {
    throw;
  } catch (const ArtifactError&) {
    return 0;  // It is no part of the checkpoint.
  }
  const auto number = [&](const char* key) {
    return params.contains(key) && params[key].is_number() ? params[key].get<double>() : 0;
  };
  return number("head_dim") > 0 ? number("head_dim") * number("n_heads") : number("dim");
}

// Names cannot show that the last ranks are absent, but a rank's share of the heads does.
std::int64_t RanksByShape(const Path& folder, const Index& index, const OpenOptions& options) {
  const auto query =
      std::find_if(index.tensors.begin(), index.tensors.end(), [](const auto& tensor) {
        return tensor.name == "layers.0.attention.wq.weight" && tensor.shape().size() == 2;
      });
  if (query == index.tensors.end()) return 1;
  const double whole = WholeQueryRows(folder / "params.json", options);
  for (std::int64_t ranks = 2; whole > 0 && ranks <= kMostRanks; ++ranks) {
    if (static_cast<double>(ranks * query->shape()[0]) == whole) return ranks;
  }
  return 1;
}

}  // namespace

void RefuseTensorParallelRanks(const Path& folder, const std::vector<std::string>& candidates) {
  const std::optional<NumberedName> first = ParseRankName(candidates.front());
  if (!first || candidates.size() < 2) return;
  const std::set<std::int64_t> ranks = RanksAmong(candidates, *first);
  if (ranks.size() < candidates.size()) return;
  const std::vector<std::string> absent = AbsentRanks(*first, ranks, *ranks.rbegin());
  ThrowArtifactError(folder,
                     Cat(NamesText(candidates), " are tensor-parallel ranks",
                         absent.empty() ? "" : Cat(" (absent: ", NamesText(absent), ")"),
                         ": each holds only slices of the model's tensors, and joining them is "
                         "unsupported; convert the model to one set of whole tensors first"));
}

std::vector<std::string> NoteTensorParallelRank(const Path& file, const OpenOptions& options,
                                                Index& index) {
  const std::optional<NumberedName> own = ParseRankName(file.filename().string());
  if (!own) return {};
  std::set<std::int64_t> ranks = {own->number};
  try {
    if (StoreOf(file).CanList()) ranks.merge(RanksAmong(ListFileNames(file.parent_path()), *own));
  } catch (const IoError&) {
    index.artifact.failed_listing = std::current_exception();  // The tensors can still be read.
  }
  const std::int64_t count =
      std::max(*ranks.rbegin() + 1, RanksByShape(file.parent_path(), index, options));
  if (count == 1) return {};
  index.artifact.part_of = Cat("one of ", count, " tensor-parallel ranks");
  return AbsentRanks(*own, ranks, count);
}

}  // namespace ckptest::detail
