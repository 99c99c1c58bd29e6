#include "io/http/hub_store.h"

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "io/http/hub_address.h"
#include "io/http/hub_client.h"
#include "text/errors.h"

namespace ckptest::detail {
namespace {

// Answers that never change, each worked out by the first thread to ask. A failure is not kept.
template <class Value>
class HubAnswers {
 public:
  template <class Ask>
  const Value& Of(const HubClient& client, const HubAddress& address, const Ask& ask) {
    std::unique_lock all(mutex_);
    Answer& answer = answers_[{client.key(), address.path().native()}];
    all.unlock();
    const std::lock_guard one(answer.mutex);
    if (!answer.value) answer.value = ask();
    return *answer.value;
  }

 private:
  struct Answer {
    std::mutex mutex;
    std::optional<Value> value;
  };

  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, Answer> answers_;
};

class Hub final : public Store {
 public:
  // The same File each time, since it holds the signed link.
  FilePtr Open(const std::filesystem::path& path) const override {
    const HubClient client(path);
    const HubAddress address = AtCommit(client, path);
    const auto [kind, size] = Find(client, address);
    if (kind == EntryKind::kAbsent) ThrowArtifactError(address.path(), "does not exist");
    if (kind == EntryKind::kFolder)
      ThrowArtifactError(address.path(), "is a directory, not a file");
    return files_.Of(client, address, [&, size = size] { return client.Open(address, size); });
  }

  EntryKind KindOf(const std::filesystem::path& path) const override {
    const HubClient client(path);
    return Find(client, AtCommit(client, path)).kind;
  }

  std::vector<FolderEntry> List(const std::filesystem::path& folder) const override {
    const HubClient client(folder);
    const HubAddress address = AtCommit(client, folder);
    if (Find(client, address).kind != EntryKind::kFolder) {
      ThrowArtifactError(address.path(), "is no directory of the repository");
    }
    std::vector<FolderEntry> entries;
    for (const auto& [name, size] : ListingOf(client, address)) {
      entries.push_back({name, size ? EntryKind::kFile : EntryKind::kFolder});
    }
    return entries;
  }

  std::filesystem::path RealPath(const std::filesystem::path& path) const override {
    return AtCommit(HubClient(path), path).path();
  }

 private:
  struct Entry {
    EntryKind kind;
    std::int64_t size = 0;
  };

  HubAddress AtCommit(const HubClient& client, const std::filesystem::path& path) const {
    HubAddress address = HubAddress::Of(path).value();
    if (IsCommitHash(address.revision)) return address;
    const HubAddress root = {address.kind, address.id, address.revision};
    address.revision = commits_.Of(client, root, [&] { return client.CommitOf(root, path); });
    return address;
  }

  const HubListing& ListingOf(const HubClient& client, const HubAddress& folder) const {
    return listings_.Of(client, folder, [&] { return client.List(folder); });
  }

  // Only a complete listing says that something is absent. A 404 never does.
  Entry Find(const HubClient& client, const HubAddress& address) const {
    Entry entry = {EntryKind::kFolder};
    HubAddress folder = {address.kind, address.id, address.revision};
    if (address.parts.empty()) ListingOf(client, folder);  // A commit may have been made up.
    for (const std::string& name : address.parts) {
      if (entry.kind != EntryKind::kFolder) return {EntryKind::kAbsent};
      const HubListing& listing = ListingOf(client, folder);
      const auto found = listing.find(name);
      if (found == listing.end()) return {EntryKind::kAbsent};
      if (found->second) entry = {EntryKind::kFile, *found->second};
      folder.parts.push_back(name);
    }
    return entry;
  }

  mutable HubAnswers<std::string> commits_;
  mutable HubAnswers<HubListing> listings_;
  mutable HubAnswers<FilePtr> files_;
};

}  // namespace

const Store& HubStore() {
  static const Store* const hub = new Hub;
  return *hub;
}

}  // namespace ckptest::detail
