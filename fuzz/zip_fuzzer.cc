// torch.save, TorchScript, .pt2 and .npz.
#include "harness.h"

void ckptest::fuzz::Fuzz(std::string_view input) {
  if (input.starts_with("PK")) Exercise(WriteScratch("input.pt", input));
}
