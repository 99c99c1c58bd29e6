#include "checks/intact/check.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "checks/intact/integrity.h"
#include "formats/gguf/gguf.h"
#include "io/store.h"
#include "tensor/data.h"
#include "text/findings.h"
#include "text/first_lines.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kMostIntactLines = 12;  // Of each kind: flaws, and wrong CRCs.

std::string CrcText(std::uint32_t crc) {
  char digits[8];
  const std::string hex(digits, std::to_chars(std::begin(digits), std::end(digits), crc, 16).ptr);
  return std::string(sizeof digits - hex.size(), '0') + hex;
}

std::string WrongChecksumText(const WrongChecksum& wrong) {
  const StoredChecksum& stored = wrong.stored;
  const std::string holder = stored.tensors.empty() ? "" : NamesText(stored.tensors) + ": ";
  if (!wrong.unreadable.empty()) return Cat(holder, "no CRC can be computed: ", wrong.unreadable);
  return Cat(holder, "the CRC of ", Quoted(stored.member), " in ",
             PathText(stored.file->path().filename()), " is ", CrcText(wrong.computed),
             ", but was saved as ", CrcText(stored.crc32));
}

std::string WhatIntactChecked(const ArtifactIntegrity& result) {
  const Artifact& artifact = *result.artifact;
  const std::string files = Count(std::ssize(artifact.files), "file");
  const std::string unchecked =
      Count(result.unchecked, "stored CRC was", "stored CRCs were") + " not checked";
  if (result.checksums > 0) {
    return Cat(Count(result.checksums, "stored CRC"), " in ", files,
               result.checksums == 1 ? " holds" : " hold",
               result.unchecked > 0 ? ", and " + unchecked : "");
  }
  if (result.unchecked > 0) return Cat("the layout of ", files, " is sound, but ", unchecked);
  return Cat("the layout of ", files, " is sound, but the values are unverified: ",
             artifact.checksums ? "it was saved with" : Cat(artifact.format.name, " has"),
             " no checksum");
}

std::string WhatIntactLeftOut(const Artifact& artifact) {
  if (artifact.files.size() == 1 || StoreOf(artifact.path).CanList()) return "";
  return "; stray shards cannot be looked for on a web server";
}

std::string WhatIntactFound(const ArtifactIntegrity& result) {
  const std::vector<std::string>& flaws = result.flaws;
  std::vector<std::string> counts;
  if (!result.wrong.empty()) {
    counts.push_back(Cat(Count(std::ssize(result.wrong)), " of ",
                         Count(result.checksums, "stored CRC"),
                         result.wrong.size() == 1 ? " is wrong" : " are wrong"));
  }
  if (!flaws.empty()) counts.push_back(Cat("the files have ", Count(std::ssize(flaws), "flaw")));
  return Join(counts, " and ") + FirstLines(result.wrong, kMostIntactLines, 1, WrongChecksumText) +
         FirstLines(flaws, kMostIntactLines);
}

Verdict VerdictOnIntegrity(const std::vector<ArtifactIntegrity>& results) {
  if (results.empty()) {
    throw UsageError("IsIntact judges files, and this checkpoint was not opened from any");
  }
  std::vector<std::string> sound;
  std::vector<std::string> damaged;
  for (const ArtifactIntegrity& result : results) {
    const std::string where =
        results.size() > 1 ? Cat("in ", PathText(result.artifact->path), ", ") : "";
    if (result.wrong.empty() && result.flaws.empty()) {
      sound.push_back(where + WhatIntactChecked(result) + WhatIntactLeftOut(*result.artifact));
    } else {
      damaged.push_back(where + WhatIntactFound(result));
    }
  }
  return damaged.empty() ? Holds(Where(Join(sound, "; ")))
                         : Violated(Where(Join(damaged, "\n  and ")));
}

// Its type id may be newer than this library, or damaged. A GGUF file has nothing else to tell by.
bool HasUnknownSize(const Tensor& tensor) {
  const std::optional<Origin>& origin = DataOf(tensor).origin;
  return tensor.dtype() == DType::kUnknown && origin && origin->artifact &&
         origin->artifact->format == kGgufFormat;
}

class IntactInspection final : public Inspection {
 public:
  IntactInspection(const Checkpoint& checkpoint, Checksums wanted) : checker_(checkpoint, wanted) {
    RequireTensors(checkpoint, "IsIntact");
  }

  void Plan(const PassEntry& entry, Jobs& jobs) override {
    checker_.Plan(entry, jobs);
    if (HasUnknownSize(entry.tensor())) of_unknown_size_ = entry.tensor();
  }

  Verdict Conclude() override {
    Verdict verdict = VerdictOnIntegrity(checker_.Finish());
    if (verdict.holds && of_unknown_size_) RequireReadable(*of_unknown_size_);
    return verdict;
  }

 private:
  IntegrityChecker checker_;
  std::optional<Tensor> of_unknown_size_;
};

}  // namespace

Check IntactCheck(Checksums wanted) {
  return {"IsIntact", "is intact", "is not intact", Starting<IntactInspection>(wanted)};
}

}  // namespace ckptest::detail
