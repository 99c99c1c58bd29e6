#include "io/spill.h"

#include <algorithm>
#include <array>

#include "support/testing.h"

namespace ckptest::test {
namespace {

// 20 MB, which is more than stays in memory.
void ExpectEveryRecordBack() {
  constexpr std::size_t kRecords = 20'001;
  using Record = std::array<std::size_t, 125>;
  const auto record_of = [](std::size_t number) {
    Record record = {number};
    record.back() = ~number;
    return record;
  };
  detail::Spill spill(sizeof(Record));
  for (std::size_t i = 0; i < kRecords; ++i) {
    const Record record = record_of(i);
    ASSERT_EQ(spill.Append(std::as_bytes(std::span(record))), i);
  }
  for (std::size_t i = kRecords; i-- > 0;) {
    Record record = {};
    spill.Read(i, std::as_writable_bytes(std::span(record)));
    ASSERT_EQ(record, record_of(i));
  }
}

TEST(Spill, GivesEveryRecordBackAndLeavesNoFile) {
  const TempDir dir;
  const ScopedEnv folder("TMPDIR", dir.path().string());
  ExpectEveryRecordBack();
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

TEST(Spill, NeedsNoTemporaryFolder) {
  const TempDir dir;
  const ScopedEnv folder("TMPDIR", (dir / "absent").string());
  ExpectEveryRecordBack();
}

}  // namespace
}  // namespace ckptest::test
