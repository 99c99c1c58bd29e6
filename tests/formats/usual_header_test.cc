// The quick reader of safetensors headers may decline any text. What it reads, it must read as the
// JSON parser does.
#include <random>

#include "formats/safetensors/safetensors_header.h"
#include "support/file_builders.h"

namespace ckptest::test {
namespace {

std::string HeaderFacts(const detail::SafetensorsHeader& header) {
  std::string facts = ::testing::PrintToString(header.metadata);
  for (const detail::SafetensorsEntry& entry : header.entries) {
    const detail::SafetensorsType& type = header.types.at(entry.type);
    facts += detail::Cat('\n', entry.name, '\n', type.dtype, ::testing::PrintToString(type.shape),
                         entry.begin, ' ', entry.end);
  }
  return facts;
}

bool ReadsAsTheParserDoes(const std::string& text, const OpenOptions& options = {}) {
  const auto quick = detail::ReadUsualHeader(text, options);
  if (!quick) return false;
  EXPECT_EQ(HeaderFacts(*quick), HeaderFacts(detail::ParseSafetensorsHeader(text, "f", options)))
      << text;
  return true;
}

constexpr const char* kUsualHeader =
    R"({"__metadata__":{"format":"pt","k":"v"},"a":{"dtype":"F32","shape":[2,30],)"
    R"("data_offsets":[0,240]},"b": {"dtype": "U8", "shape": [], "data_offsets": [240, 241]},)"
    R"("c":{"dtype":"F32","shape":[2,30],"data_offsets":[241,481]}}  )";

TEST(UsualHeader, IsWhatTheRealLibraryWrites) {
  const std::string file = ReadFile(DataPath("safetensors/layers.safetensors"));
  std::uint64_t length = 0;
  file.copy(reinterpret_cast<char*>(&length), sizeof length);
  EXPECT_TRUE(ReadsAsTheParserDoes(file.substr(sizeof length, length)));
}

TEST(UsualHeader, KeepsToTheLimits) {
  EXPECT_TRUE(ReadsAsTheParserDoes(kUsualHeader, {.max_tensors = 3}));
  EXPECT_FALSE(ReadsAsTheParserDoes(kUsualHeader, {.max_tensors = 2}));
  EXPECT_FALSE(ReadsAsTheParserDoes(kUsualHeader, {.max_rank = 1}));
}

TEST(UsualHeader, NoEditMakesItDisagreeWithTheParser) {
  const std::string letters = "{}[]\",: \\\n-.e019a\x7f\xc3";
  std::mt19937 random(1);
  int read = 0;
  for (int trial = 0; trial < 30'000; ++trial) {
    std::string text = kUsualHeader;
    for (std::size_t edits = 1 + random() % 2; edits > 0; --edits) {
      const std::size_t at = random() % text.size();
      const std::size_t removed = random() % 3;
      const std::size_t added = random() % 2;
      text.replace(at, removed, added, letters[random() % letters.size()]);
    }
    read += static_cast<int>(ReadsAsTheParserDoes(text));
  }
  EXPECT_GT(read, 1000);
}

}  // namespace
}  // namespace ckptest::test
