#include "ckptest/lock.h"
#include "harness.h"

void ckptest::fuzz::Fuzz(std::string_view input) { Lock::Open(WriteScratch("input.json", input)); }
