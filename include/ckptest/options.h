// Option structs are filled by name: `{.relerr = 0.1, .cos = 0.995}`.
//
// Later releases add fields at the end of any struct, and values to any enum. Positional
// initialisation of option structs, and structured bindings, are therefore not supported.
#pragma once

namespace ckptest {

// As a struct's first member, it makes the ambiguous `{1e-3, 1e-5}` a compile error.
struct NameTheFields {};

}  // namespace ckptest
