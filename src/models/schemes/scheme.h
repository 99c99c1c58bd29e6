// What one file of this folder defines: a way to store a quantised weight (the payload) with its
// scales in tensors beside it (its companions). To add a scheme, write such a file and list it in
// registry.cc. Dequantized, the scale checks, LooksHealthy and the comparisons then all know it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/tensor.h"

namespace ckptest::detail {

class Layer;

// The dtypes that a convention's payload may have.
enum class PayloadType : std::uint8_t {
  kNarrowFloat,  // F8, F6 or F4.
  kInteger,      // Often several values to an element.
  kNarrowFloatOrInteger,
  kBytes,      // U8.
  kFlattened,  // U8, or one column of any type: bitsandbytes can label its bytes as floats.
  kNVFP4,
};

// What a companion holds.
enum class Part : std::uint8_t {
  kScale,            // The payload means nothing without it.
  kSecondScale,      // It scales the scales.
  kOffset,           // Zero points, biases and codebooks.
  kDescriptor,       // Shapes, indices and JSON.
  kActivationScale,  // These two are not needed to decode the weight.
  kActivationOffset,
};

// When the companion's name is proof enough.
enum class Naming : std::uint8_t {
  kDistinctive,   // Always.
  kSingleValue,   // If it holds one value.
  kNeedsPayload,  // A plain parameter might have it too. Only if it was picked out as a scale.
  kCommon,        // Many plain parameters have it. Never.
};

// Two names that differ in their endings. An ending starts at a dot or at the start of the name,
// unless the companion's begins with an underscore.
struct Convention {
  std::string_view payload;
  PayloadType payload_type;
  std::string_view companion;
  Part part;
  Naming naming;

  bool IsForActivations() const {
    return part == Part::kActivationScale || part == Part::kActivationOffset;
  }
  bool FitsPayload(DType dtype) const;
  bool FitsPayload(const Tensor& tensor) const;
  bool IsProvedByName(const Tensor& tensor) const;

  // The other of the two names, if `name` has the ending of the one.
  std::optional<std::string> CompanionOf(std::string_view name) const;
  std::optional<std::string> PayloadOf(std::string_view name) const;
};

// Whether bitsandbytes might have stored 4-bit codes in it.
bool MayBeFlattenedCodes(const Tensor& tensor);

struct Weight {
  Tensor values;
  std::string encoding;  // For Tensor::encoding().
  // What replaces the last part of the payload's name, if anything. Empty: the dot goes too.
  std::optional<std::string> leaf = {};
};

struct Scheme {
  std::span<const Convention> conventions;
  // Nothing if the layer is not this scheme's. Else it checks all that headers can tell, and
  // refuses the layer or describes its weight. It reads small descriptors only.
  std::optional<Weight> (*read)(Layer& layer);
  std::vector<std::string_view> methods = {};  // The values of quant_method that it reads.
};

// In the order in which they are asked.
std::span<const Scheme> Schemes();

// Those of all schemes.
std::span<const Convention> Conventions();

Scheme AwqScheme();
Scheme BitsAndBytesScheme();
Scheme ByteWideScheme();
Scheme ComfyScheme();
Scheme CompressedTensorsScheme();
Scheme GgufScheme();
Scheme GptOssScheme();
Scheme GptqScheme();
Scheme MlxScheme();
Scheme ModelOptScheme();
Scheme OnnxRuntimeScheme();
Scheme UnsupportedSchemes();

}  // namespace ckptest::detail
