#include "harness.h"

void ckptest::fuzz::Fuzz(std::string_view input) {
  if (input.starts_with("GGUF")) Exercise(WriteScratch("m-00001-of-00003.gguf", input));
}
