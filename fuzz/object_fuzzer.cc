#include "ckptest/bundle.h"
#include "harness.h"

void ckptest::fuzz::Fuzz(std::string_view input) {
  ReadObject(WriteScratch("input.o", input), {.max_bytes = 1 << 20});
}
