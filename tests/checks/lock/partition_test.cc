#include "ckptest/partition.h"

#include <rapidcheck.h>

#include <algorithm>
#include <numeric>

#include "ckptest/matchers/lock.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::ElementsAre, ::testing::PrintToString;

// Tensors "b", "c" ... with these numbers of values.
Checkpoint WithSizes(const std::vector<int>& sizes) {
  std::map<std::string, Tensor> tensors;
  for (const int size : sizes) {
    tensors[std::string(1, static_cast<char>('b' + tensors.size()))] =
        Tensor({size}, std::vector<double>(size, 1));
  }
  return Checkpoint(tensors);
}

std::vector<std::string> PartedNames(const Checkpoint& checkpoint, int count) {
  std::vector<std::string> parts;
  for (const Part& part : Partition(checkpoint, count)) {
    parts.emplace_back();
    for (const std::string& name : part.Of(checkpoint).names()) parts.back() += name;
  }
  return parts;
}

TEST(Partition, BalancesBytes) {
  EXPECT_THAT(PartedNames(WithSizes({5, 5, 5, 5, 5, 5}), 3), ElementsAre("bc", "de", "fg"));
  EXPECT_THAT(PartedNames(WithSizes({90, 5, 5, 5, 5}), 3), ElementsAre("b", "cd", "ef"));
  EXPECT_THAT(PartedNames(WithSizes({1, 1, 1, 90}), 3), ElementsAre("bc", "d", "e"));
  EXPECT_THAT(PartedNames(WithSizes({0, 0, 0, 0}), 2), ElementsAre("bc", "de"));

  const Checkpoint even = WithSizes({8, 8, 8, 8, 8});
  EXPECT_THAT(PartedNames(even.Cast(DType::kF16).With("b", even.at("b")), 2),
              ElementsAre("b", "cdef"));
}

TEST(Partition, EveryNameLiesInOnePartAndNoPartIsEmptyOrOversized) {
  EXPECT_TRUE(rc::check([](const std::string& any_name) {
    const auto sizes = *rc::gen::container<std::vector<int>>(20, rc::gen::inRange(1, 100));
    const int count = *rc::gen::inRange(1, 21);
    const Checkpoint checkpoint = WithSizes(sizes);
    const std::vector<Part> parts = Partition(checkpoint, count);
    RC_ASSERT(std::ssize(parts) == count);
    const auto has_name = [&](const Part& part) { return part.contains(any_name); };
    RC_ASSERT(std::count_if(parts.begin(), parts.end(), has_name) == 1);

    const int even_share = std::accumulate(sizes.begin(), sizes.end(), 0) / count;
    for (const Part& part : parts) {
      std::int64_t size = 0;
      for (const auto& name : part.Of(checkpoint).names()) size += checkpoint.at(name).size();
      RC_ASSERT(size <= even_share + 2 * *std::max_element(sizes.begin(), sizes.end()));
    }
  }));
}

TEST(Partition, AMissingOrUnexpectedTensorFailsExactlyOnePart) {
  const Checkpoint sound = WithSizes({5, 5, 5, 5, 5, 5});
  const Lock lock = Lock::Of(sound);
  const auto failing_parts = [&](const Checkpoint& actual) {
    int failing = 0;
    for (const Part& part : Partition(lock, 3)) {
      failing += MatchesLock(part.Of(lock)).Matches(part.Of(actual)) ? 0 : 1;
    }
    return failing;
  };
  EXPECT_EQ(failing_parts(sound), 0);
  for (const std::string& name : sound.names()) EXPECT_EQ(failing_parts(sound.Except(name)), 1);
  for (const char* name : {"", "a", "cz", "z", "\xff"}) {
    EXPECT_EQ(failing_parts(sound.With(name, sound.at("b"))), 1);
  }
}

TEST(Partition, NothingPassesByBeingEmpty) {
  const Checkpoint checkpoint = WithSizes({5, 5, 5});
  EXPECT_THAT([&] { Partition(checkpoint, 4); },
              ThrowsWith<UsageError>("cannot make 4 parts of 3 tensors"));
  EXPECT_THROW(Partition(checkpoint, 0), UsageError);
  EXPECT_THAT([&] { Partition(checkpoint, 3)[1].Of(checkpoint.Except("c")); },
              ThrowsWith<UsageError>("the checkpoint has no tensor in part 1 of 0..2"));
}

TEST(Partition, Prints) {
  const std::vector<Part> parts = Partition(WithSizes({5, 5, 5}), 3);
  EXPECT_EQ(PrintToString(parts[0]), "part 0 of 0..2 (names before \"c\")");
  EXPECT_EQ(PrintToString(parts[1]), "part 1 of 0..2 (names from \"c\" before \"d\")");
}

}  // namespace
}  // namespace ckptest::test
