// Incremental SHA-256.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

struct evp_md_ctx_st;

namespace ckptest::detail {

class Sha256Hasher {
 public:
  Sha256Hasher();

  void Update(std::span<const std::byte> bytes);
  std::string Finish();  // Lower-case hex. Call it once.

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace ckptest::detail
