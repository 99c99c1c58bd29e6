// Proof that a contract can fail: break a sound value in many ways, and see each one rejected.
//
//   EXPECT_TRUE(RejectsMutations(release, MatchesLock(lock), CommonFaults()));
#pragma once

#include <gmock/gmock.h>

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/error.h"

namespace ckptest {

template <class T>
struct Mutation {
  std::string name;
  std::function<T(const T&)> apply;
  std::function<bool(const T&)> fits = {};  // If it says no, the mutation is listed as not tried.
};

// What goes wrong in real checkpoints: a tensor dropped, renamed, zeroed, transposed and so on.
// Each is a lazy view that keeps dtypes and shapes, and picks a tensor that it really changes.
// Later releases add more.
[[nodiscard]] std::vector<Mutation<Checkpoint>> CommonFaults();

// Holds if `contract` accepts `good`, at least one mutation fits, and every mutant is rejected.
// Names each one that survived. A contract that throws ckptest::Error on a mutant has rejected it,
// since that test would go red. A mutation that itself throws is a failure. An IoError proves
// nothing either way, and reaches the caller.
template <class T>
[[nodiscard]] ::testing::AssertionResult RejectsMutations(
    const T& good, std::type_identity_t<::testing::Matcher<const T&>> contract,
    const std::vector<Mutation<std::type_identity_t<T>>>& mutations);

namespace detail {

struct MutantOutcome {
  enum Fate { kRejected, kSurvived, kNotTried, kBroken };

  std::string name;
  Fate fate;
  std::string note = {};
};

::testing::AssertionResult JudgeMutants(const std::vector<MutantOutcome>& outcomes);

// Where a mutant differs from the original, as far as that can be told without reading.
std::string MutatedPart(const Checkpoint& good, const Checkpoint& mutant);
template <class T>
std::string MutatedPart(const T& /*good*/, const T& /*mutant*/) {
  return {};
}

template <class T>
bool AcceptsMutant(const ::testing::Matcher<const T&>& contract, const T& mutant) {
  try {
    return contract.Matches(mutant);
  } catch (const IoError&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

template <class T>
MutantOutcome TryMutation(const T& good, const ::testing::Matcher<const T&>& contract,
                          const Mutation<T>& mutation) {
  std::optional<T> mutant;
  try {
    if (mutation.fits && !mutation.fits(good)) return {mutation.name, MutantOutcome::kNotTried};
    mutant.emplace(mutation.apply(good));
  } catch (const IoError&) {
    throw;
  } catch (const std::exception& error) {
    return {mutation.name, MutantOutcome::kBroken, error.what()};
  }
  if (!detail::AcceptsMutant(contract, *mutant)) return {mutation.name, MutantOutcome::kRejected};
  return {mutation.name, MutantOutcome::kSurvived, detail::MutatedPart(good, *mutant)};
}

}  // namespace detail

template <class T>
::testing::AssertionResult RejectsMutations(
    const T& good, std::type_identity_t<::testing::Matcher<const T&>> contract,
    const std::vector<Mutation<std::type_identity_t<T>>>& mutations) {
  if (::testing::StringMatchResultListener why; !contract.MatchAndExplain(good, &why)) {
    return ::testing::AssertionFailure()
           << "the contract rejects the sound value, so no mutation was tried\n  expected: "
           << ::testing::DescribeMatcher<const T&>(contract)
           << (why.str().empty() ? "" : "\n  actual: a value ") << why.str();
  }
  std::vector<detail::MutantOutcome> outcomes;
  outcomes.reserve(mutations.size());
  for (const Mutation<T>& mutation : mutations) {
    outcomes.push_back(detail::TryMutation(good, contract, mutation));
  }
  return detail::JudgeMutants(outcomes);
}

}  // namespace ckptest
