#include "harness.h"

void ckptest::fuzz::Fuzz(std::string_view input) {
  if (input.starts_with("\x93NUMPY")) Exercise(WriteScratch("input.npy", input));
}
