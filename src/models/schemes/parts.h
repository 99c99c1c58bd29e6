// The steps that several schemes share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ckptest/tensor.h"
#include "models/decoding/decoded.h"
#include "models/schemes/layer.h"
#include "models/schemes/scheme.h"

namespace ckptest::detail {

inline constexpr std::int64_t kMxGroup = 32;
inline constexpr std::int64_t kNvfp4Group = 16;

bool IsFloat8(DType dtype);
std::string ByteWideEncoding(DType dtype, bool is_mx);  // Of I8 or an F8 type.

Shape WithColumns(Shape shape, std::int64_t columns);
std::string GroupsText(std::int64_t group);  // "groups of 128"
std::string BlockText(ScaleBlock block);     // "blocks of 128x128"

// The group_size of `settings`, where -1 stands for a whole row.
std::int64_t GroupSizeIn(const Layer& layer, const Settings& settings, std::int64_t columns);

// The shape of one scale for each group of a row. It refuses a row that ends within a group.
Shape WholeGroupsOf(const Layer& layer, const Shape& shape, std::int64_t group);

// The scales of an MX type, which are powers of two, stored as U8 or F8_E8M0.
Tensor NeedExponents(Layer& layer, std::string_view leaf, const Shape& shape);

// Whether there is one of `factors` for each index of the first few axes of `shape`, as with one
// for a tensor, for each expert or for each row.
bool FitsLeadingAxes(const Tensor& factors, const Shape& shape);

// The values of `codes`, which have `shape`, less such zeros and times such factors.
Tensor ScaledByLeadingAxes(Codes codes, const Shape& shape, const Tensor& factors,
                           const std::optional<Tensor>& zeros = {});

// The companion that scales a whole matrix of `shape`, or each of a stack.
Tensor NeedMatrixScale(Layer& layer, std::string_view leaf, const Shape& shape);

// E2M1 values from the payload's nibbles.
Weight Mxfp4Weight(const Layer& layer, const Shape& shape, Tensor exponents);
Weight Nvfp4Weight(const Layer& layer, const Shape& shape, const Tensor& e4m3_scales,
                   const Tensor& matrix_scale, Packing packing = Packing::kLowFirst);

// FP8 or INT8. Without a block size, there is one scale for the tensor, or for each expert or row.
Weight ByteWideWeight(Layer& layer, std::string_view scale_leaf, std::optional<ScaleBlock> block);

}  // namespace ckptest::detail
