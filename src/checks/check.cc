#include "checks/check.h"

#include <optional>

#include "io/float_environment.h"
#include "io/read_watch.h"

namespace ckptest::detail {
namespace {

using Inspections = std::vector<std::unique_ptr<Inspection>>;

// A null one could not even start. All are null if the pass failed.
Inspections InspectTogether(const std::vector<Check>& checks, const Checkpoint& checkpoint) {
  Inspections inspections(checks.size());
  const auto succeeds = [](const std::function<void()>& step) {
    try {
      step();
      return true;
    } catch (const IoError&) {
      throw;
    } catch (const Error&) {
      return false;
    }
  };
  for (std::size_t i = 0; i < checks.size(); ++i) {
    succeeds([&] { inspections[i] = checks[i].start(checkpoint); });
  }
  const auto plan = [&](const PassEntry& entry, Jobs& jobs) {
    jobs.is_shared = checks.size() > 1;
    for (const auto& inspection : inspections) {
      if (inspection) inspection->Plan(entry, jobs);
    }
  };
  if (succeeds([&] { ScanCheckpoint(checkpoint, plan); })) return inspections;
  return Inspections(checks.size());
}

}  // namespace

Verdict Judge(const Check& check, const Checkpoint& checkpoint) {
  return Judge(*check.start(checkpoint), checkpoint);
}

Verdict Judge(Inspection& inspection, const Checkpoint& checkpoint) {
  const DefaultFloatEnvironment environment;
  return WatchingReads([&] {
    ScanCheckpoint(checkpoint,
                   [&](const PassEntry& entry, Jobs& jobs) { inspection.Plan(entry, jobs); });
    return inspection.Conclude();
  });
}

Ruling::Ruling(const std::function<Verdict()>& judge) {
  try {
    verdict_ = judge();
  } catch (const IoError&) {
    throw;
  } catch (const Error&) {
    error_ = std::current_exception();
  }
}

const Verdict& Ruling::verdict() const {
  if (error_) std::rethrow_exception(error_);
  return verdict_;
}

std::vector<Ruling> JudgeTogether(const std::vector<Check>& checks, const Checkpoint& checkpoint) {
  const DefaultFloatEnvironment environment;
  return WatchingReads([&] {
    const Inspections inspections = InspectTogether(checks, checkpoint);
    std::vector<Ruling> rulings;
    for (std::size_t i = 0; i < checks.size(); ++i) {
      // What stops one check need not stop another: a member that does not inflate leaves health
      // unknown, and settles that the file is not intact. So after an error each runs alone.
      rulings.emplace_back([&] {
        return inspections[i] ? inspections[i]->Conclude() : Judge(checks[i], checkpoint);
      });
    }
    return rulings;
  });
}

Checkpoint AloneInCheckpoint(const Tensor& tensor) {
  const std::optional<Origin>& origin = DataOf(tensor).origin;
  return MakeCheckpoint({{{origin ? origin->name : "", tensor}}});
}

}  // namespace ckptest::detail
