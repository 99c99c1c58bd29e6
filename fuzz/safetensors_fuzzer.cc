#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>

#include "harness.h"

void ckptest::fuzz::Fuzz(std::string_view input) {
  Exercise(WriteScratch("input", input));

  // Few mutations that resize the JSON also mend its length, so try that too.
  const std::size_t close = input.find("]}}", 8);
  if (close == input.npos) return;
  const std::uint64_t length = std::min(input.find_first_not_of(' ', close + 3), input.size()) - 8;
  std::string mended(input);
  std::memcpy(mended.data(), &length, sizeof length);
  if (mended != input) Exercise(WriteScratch("input", mended));
}
