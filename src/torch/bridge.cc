// The only file that includes libtorch.

// First, or clang 14 instantiates std::vector<IValue> before IValue is complete.
#include <ATen/core/ivalue.h>

#include <ATen/MemoryOverlap.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/nn/module.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "ckptest/torch.h"
#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "text/text.h"
#include "torch/loading.h"
#include "torch/module_schema.h"

namespace ckptest {
namespace {

using detail::Cat;

// By name, because each release of libtorch has a different set of enumerators.
constexpr std::pair<std::string_view, DType> kTorchTypeNames[] = {
    {"Double", DType::kF64},
    {"Float", DType::kF32},
    {"Half", DType::kF16},
    {"BFloat16", DType::kBF16},
    {"Float8_e4m3fn", DType::kF8_E4M3},
    {"Float8_e5m2", DType::kF8_E5M2},
    {"Float8_e4m3fnuz", DType::kF8_E4M3FNUZ},
    {"Float8_e5m2fnuz", DType::kF8_E5M2FNUZ},
    {"Float8_e8m0fnu", DType::kF8_E8M0},
    {"ComplexHalf", DType::kC32},
    {"ComplexFloat", DType::kC64},
    {"ComplexDouble", DType::kC128},
    {"Long", DType::kI64},
    {"Int", DType::kI32},
    {"Short", DType::kI16},
    {"Char", DType::kI8},
    {"UInt64", DType::kU64},
    {"UInt32", DType::kU32},
    {"UInt16", DType::kU16},
    {"Byte", DType::kU8},
    {"Bool", DType::kBOOL},
};

DType DTypeOfTorchType(at::ScalarType type) {
  for (const auto& [name, dtype] : kTorchTypeNames) {
    if (name == c10::toString(type)) return dtype;
  }
  return DType::kUnknown;
}

std::optional<at::ScalarType> TorchTypeOf(DType dtype) {
  if (dtype == DType::kUnknown) return std::nullopt;
  for (int i = 0; i < static_cast<int>(at::ScalarType::Undefined); ++i) {
    const auto type = static_cast<at::ScalarType>(i);
    if (DTypeOfTorchType(type) == dtype) return type;
  }
  return std::nullopt;
}

bool IsDense(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_quantized();
}

// Equal for tensors that cover the same elements of one storage, even if one is a transpose.
using MemoryKey = std::tuple<const void*, std::int64_t, at::ScalarType, Shape, Shape>;

MemoryKey MemoryKeyOf(const at::Tensor& tensor) {
  if (!IsDense(tensor)) return {tensor.unsafeGetTensorImpl(), 0, tensor.scalar_type(), {}, {}};
  const bool gapless = tensor.is_non_overlapping_and_dense();
  return {tensor.storage().unsafeGetStorageImpl(), tensor.storage_offset(), tensor.scalar_type(),
          gapless ? Shape{tensor.numel()} : tensor.sizes().vec(),
          gapless ? Shape{} : tensor.strides().vec()};
}

std::vector<int> MemoryOrderOf(const at::Tensor& tensor) {
  std::vector<int> axes(tensor.dim());
  std::iota(axes.begin(), axes.end(), 0);
  if (tensor.is_contiguous()) return axes;
  std::ranges::stable_sort(axes, std::greater<>(), [&](int axis) { return tensor.stride(axis); });
  return axes;
}

// The parameters and buffers of either kind of module.
class ModuleTensors {
 public:
  explicit ModuleTensors(const torch::nn::Module& module) {
    schema_.name = module.name();
    for (const auto& item : module.named_parameters()) Add(item.key(), item.value());
    parameter_slots_ = tensors_.size();
    for (const auto& item : module.named_buffers()) Add(item.key(), item.value());
  }

  explicit ModuleTensors(const torch::jit::Module& module) {
    try {
      module._ivalue();
    } catch (const c10::Error&) {
      throw UsageError("the torch::jit::Module is default-constructed, and holds nothing");
    }
    const auto& name = module.type()->name();
    schema_.name = name ? name->name() : "a TorchScript module";
    for (const auto& item : module.named_parameters()) Add(item.name, item.value);
    parameter_slots_ = tensors_.size();
    for (const auto& item : module.named_buffers()) Add(item.name, item.value);
  }

  const detail::ModuleSchema& schema() const { return schema_; }

  Checkpoint Snapshot() const {
    std::vector<std::pair<std::string, Tensor>> copies;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const std::string& name = schema_.slots[i].name;
      try {
        copies.emplace_back(name, FromTorch(tensors_[i]));
      } catch (const UsageError& error) {
        throw UsageError(Cat("the module's ", detail::NameText(name), ": ", error.what()));
      }
    }
    return detail::CheckpointInTurn(std::move(copies), /*is_recorded=*/false);
  }

  std::int64_t CountParameters() const {
    std::int64_t count = 0;
    for (std::size_t i = 0; i < parameter_slots_; ++i) {
      if (schema_.slots[i].owner == i) count += tensors_[i].numel();
    }
    return count;
  }

  void Load(const Checkpoint& checkpoint, const LoadOptions& options) const {
    const std::vector<std::size_t> slots = detail::RequireStrictLoad(checkpoint, schema_, options);
    for (const std::size_t i : slots) RequireWritable(i);
    for (const std::size_t i : slots) Fill(tensors_[i], checkpoint.at(schema_.slots[i].name));
  }

 private:
  void Add(const std::string& name, const at::Tensor& tensor) {
    if (!tensor.defined()) return;
    detail::Slot slot{.name = name};
    slot.owner = owners_.emplace(MemoryKeyOf(tensor), tensors_.size()).first->second;
    if (!tensor.is_nested()) slot.shape = tensor.sizes().vec();
    if (IsDense(tensor)) {
      slot.dtype = DTypeOfTorchType(tensor.scalar_type());
      slot.memory_order = MemoryOrderOf(tensor);
    }
    schema_.slots.push_back(std::move(slot));
    tensors_.push_back(tensor);
  }

  void RequireWritable(std::size_t i) const {
    const std::string name = "the module's " + detail::NameText(schema_.slots[i].name);
    if (tensors_[i].is_meta()) {
      throw UsageError(name + " is on the meta device, and has no memory to load into");
    }
    if (at::has_internal_overlap(tensors_[i]) == at::MemOverlap::Yes) {
      throw UsageError(name + " is an expanded view, whose elements share memory; clone() it");
    }
  }

  static void Fill(const at::Tensor& target, Tensor source) {
    // Where libtorch lacks U64, the way through I64 would refuse values that a float holds.
    if (source.dtype() == DType::kU64 && !at::isIntegralType(target.scalar_type(), true)) {
      source = source.Cast(DType::kF64);
    }
    const at::Tensor values = ToTorch(source).view(target.sizes());
    const c10::InferenceMode mode(target.is_inference());
    const at::NoGradGuard no_grad;
    target.copy_(values);
  }

  detail::ModuleSchema schema_;
  std::vector<at::Tensor> tensors_;  // One for each slot, the parameters first.
  std::size_t parameter_slots_ = 0;
  std::map<MemoryKey, std::size_t> owners_;
};

}  // namespace

CheckpointMatcher LoadsStrictly(const torch::nn::Module& module, LoadOptions options) {
  return detail::LoadsStrictlyInto(ModuleTensors(module).schema(), std::move(options));
}

CheckpointMatcher LoadsStrictly(const torch::jit::Module& module, LoadOptions options) {
  return detail::LoadsStrictlyInto(ModuleTensors(module).schema(), std::move(options));
}

void LoadStateDict(torch::nn::Module& module, const Checkpoint& checkpoint, LoadOptions options) {
  ModuleTensors(module).Load(checkpoint, options);
}

void LoadStateDict(torch::jit::Module& module, const Checkpoint& checkpoint, LoadOptions options) {
  ModuleTensors(module).Load(checkpoint, options);
}

Checkpoint StateDict(const torch::nn::Module& module) { return ModuleTensors(module).Snapshot(); }

Checkpoint StateDict(const torch::jit::Module& module) { return ModuleTensors(module).Snapshot(); }

std::int64_t CountParameters(const torch::nn::Module& module) {
  return ModuleTensors(module).CountParameters();
}

std::int64_t CountParameters(const torch::jit::Module& module) {
  return ModuleTensors(module).CountParameters();
}

Tensor FromTorch(const at::Tensor& tensor) {
  if (!tensor.defined()) throw UsageError("the at::Tensor is undefined");
  if (tensor.is_meta()) throw UsageError("the at::Tensor is on the meta device, and has no values");
  if (!IsDense(tensor)) {
    throw UsageError("the at::Tensor is not dense; call to_dense() or dequantize() on it first");
  }
  const DType dtype = DTypeOfTorchType(tensor.scalar_type());
  if (dtype == DType::kUnknown) {
    throw UsageError(
        Cat("the at::Tensor's dtype ", c10::toString(tensor.scalar_type()), " is unsupported"));
  }
  const at::Tensor plain = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous();
  return Tensor::FromBytes(dtype, plain.sizes().vec(),
                           {static_cast<const std::byte*>(plain.data_ptr()), plain.nbytes()});
}

at::Tensor ToTorch(const Tensor& tensor) {
  detail::BytesOf(tensor);  // Throws for an unsupported tensor, before anything is allocated.
  if (const std::optional<at::ScalarType> type = TorchTypeOf(tensor.dtype())) {
    at::Tensor copy = at::empty(tensor.shape(), *type);
    detail::CopyTensorBytes(tensor, static_cast<std::byte*>(copy.data_ptr()));
    return copy;
  }
  if (detail::Info(tensor.dtype()).kind != detail::DTypeKind::kInteger) {
    return ToTorch(tensor.Cast(DType::kF32));
  }
  at::Tensor copy = at::empty(tensor.shape(), at::kLong);
  detail::CopyAsInt64(tensor, copy.data_ptr<std::int64_t>());
  return copy;
}

}  // namespace ckptest
