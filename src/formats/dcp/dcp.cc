#include "formats/dcp/dcp.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "dtypes/type_text.h"
#include "formats/dcp/copies.h"
#include "formats/dcp/directory.h"
#include "formats/dcp/tiling.h"
#include "formats/limits.h"
#include "formats/pytorch/contents.h"
#include "io/read_watch.h"
#include "text/findings.h"
#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail {
namespace {

// Each chunk has a header of its own, two reads away. Beyond this many, opening reads only the last
// of each file, and the others wait until their tensor is read.
constexpr std::size_t kMostChunkHeadersAtOpen = 20'000;
constexpr std::int64_t kMostUntiledTensorLines = 5;
constexpr std::int64_t kMostSkippedListItems = 16;

void RequireTiledTensors(const DcpStore& store) {
  std::int64_t count = 0;
  std::string lines;
  for (const DcpEntry& entry : store.entries) {
    const auto fault = entry.is_tensor ? FindTilingFault(entry.shape, entry.chunks) : std::nullopt;
    if (!fault || ++count > kMostUntiledTensorLines) continue;
    lines +=
        Line(Cat(NameText(entry.name), ' ', TypeText(entry.type.dtype, entry.shape), ": ", *fault));
  }
  if (count == 0) return;
  if (count > kMostUntiledTensorLines)
    lines += Line(Cat("and ", Count(count - kMostUntiledTensorLines), " more"));
  ThrowArtifactError(store.directory,
                     Cat("the chunks do not tile ", Count(count, "tensor"), lines));
}

bool IsCompressedDcpChunk(const DcpChunk& chunk) { return chunk.copies.front().zstd; }

std::size_t CountDcpBlobs(const DcpStore& store) {
  std::size_t count = 0;
  for (const DcpEntry& entry : store.entries) {
    for (const DcpChunk& chunk : entry.chunks) count += chunk.copies.size();
  }
  return count;
}

// A file that was given its size and never filled shows there.
void CheckLastChunkOfEachFile(const DcpStore& store) {
  for (const DcpEntry& entry : store.entries) {
    if (!entry.is_tensor || !entry.unsupported.empty()) continue;
    for (const DcpChunk& chunk : entry.chunks) {
      const DcpBlob& blob = chunk.copies.front();
      const bool last = blob.offset + blob.length == store.files[blob.file].file->size();
      if (last && !blob.zstd) store.ReadChunk(entry, chunk, blob);
    }
  }
}

void AddDcpEntries(const std::shared_ptr<const DcpStore>& store, Index& index) {
  const bool many = CountDcpBlobs(*store) > kMostChunkHeadersAtOpen;
  if (many) CheckLastChunkOfEachFile(*store);
  WalkBudget budget(store->directory, store->bytes, store->options);
  const auto add = [&](const DcpEntry& entry) {
    if (entry.is_tensor) {
      // The header of a compressed chunk comes after all its data.
      const bool defer =
          many || std::any_of(entry.chunks.begin(), entry.chunks.end(), IsCompressedDcpChunk);
      index.tensors.push_back({entry.name, AssembleDcpTensor(store, entry, defer)});
    } else if (const auto saved = store->ReadObject(entry)) {
      CollectTensors(*saved, {entry.name, entry.name + '.'}, store->options, budget, index);
    } else {
      index.artifact.plain_names.push_back(entry.name);
    }
  };
  if (!many) return store->ForEachEntryAndItsHeaders(add);
  std::ranges::for_each(store->entries, add);
}

// Makes the child if need be. A list stays one as long as its items come in about their order.
nlohmann::json& DcpChildAt(nlohmann::json& parent,
                           const std::variant<std::string, std::int64_t>& key) {
  const std::int64_t* position = std::get_if<std::int64_t>(&key);
  if (position != nullptr && *position >= 0 && (parent.is_null() || parent.is_array()) &&
      *position <= std::ssize(parent) + kMostSkippedListItems) {
    return parent[static_cast<std::size_t>(*position)];
  }
  if (!parent.is_object()) {
    nlohmann::json object = nlohmann::json::object();
    for (std::size_t i = 0; parent.is_array() && i < parent.size(); ++i)
      object[Cat(i)] = std::move(parent[i]);
    parent = std::move(object);
  }
  return parent[position != nullptr ? Cat(*position) : ValidUtf8(std::get<std::string>(key))];
}

nlohmann::json DcpPlainValues(const DcpStore& store) {
  nlohmann::json all = nlohmann::json::object();
  WalkBudget budget(store.directory, store.bytes, store.options);
  for (const DcpEntry& entry : store.entries) {
    const auto saved = entry.is_tensor ? std::nullopt : store.ReadObject(entry);
    auto values = saved ? PlainValues(*saved, store.options, budget) : std::nullopt;
    if (!values) continue;
    nlohmann::json* place = &all;
    for (const auto& key : entry.key_path) place = &DcpChildAt(*place, key);
    *place = std::move(*values);
  }
  return all;
}

}  // namespace

Index ReadDcp(const Path& directory, const OpenOptions& options) {
  Index index;
  index.artifact.path = directory;
  const auto store =
      std::make_shared<const DcpStore>(OpenDcpStore(directory, options, index.artifact));
  RequireTiledTensors(*store);
  AddDcpEntries(store, index);
  RequireWithinLimit(directory, "the tensor count", index.tensors.size(), options, kMaxTensors);
  RequireSoundTensorList(index, store->bytes, options);
  index.artifact.metadata = [store] { return DcpPlainValues(*store); };
  index.artifact.checksums = [store] { return store->Checksums(); };
  index.artifact.find_flaws = [store] {
    return WatchingReads([&] { return FindUnlikeCopies(*store); });
  };
  return index;
}

}  // namespace ckptest::detail
