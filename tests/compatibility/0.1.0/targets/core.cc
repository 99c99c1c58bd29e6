// ckptest::core must serve a program that has no GoogleTest.
#include <ckptest/core.h>

int main() { return ckptest::Summarize(ckptest::Tensor({2}, {3, 4})).l2_norm == 5 ? 0 : 1; }
