#include "models/schemes/layer.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "formats/diffusers/pipeline.h"
#include "formats/json_text.h"
#include "models/schemes/scheme.h"
#include "text/errors.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kMaxDescriptorBytes = 64 << 10;

[[noreturn]] void ThrowAt(const std::optional<Path>& path, const Wording& cause) {
  if (path) ThrowArtifactError(*path, cause);
  throw ArtifactError(cause(Voice::kCpp));
}

bool IsOneOf(DType dtype, std::initializer_list<DType> dtypes) {
  return std::ranges::find(dtypes, dtype) != dtypes.end();
}

std::string DTypesText(std::initializer_list<DType> dtypes) {
  std::vector<std::string> names;
  for (const DType dtype : dtypes) names.emplace_back(Name(dtype));
  return Join(names, " or ");
}

std::string TypeOf(const Tensor& tensor) { return TypeText(tensor.dtype(), tensor.shape()); }

}  // namespace

std::string_view LeafOf(std::string_view name) { return name.substr(name.rfind('.') + 1); }
std::string_view StemOf(std::string_view name) { return name.substr(0, name.rfind('.') + 1); }

Layer::Layer(const QuantisedModel& model, std::string_view name, std::string_view leaf,
             const Tensor& payload)
    : model_(model), name_(name), stored_name_(name), leaf_(leaf), payload_(payload) {
  if (const std::optional<Origin>& origin = DataOf(payload).origin) stored_name_ = origin->name;
}

std::string_view Layer::module() const {
  std::string_view stem = StemOf(stored_name_);
  if (!ComponentOf(DataOf(payload_)).empty()) stem.remove_prefix(stem.find('.') + 1);
  return stem.substr(0, stem.size() - 1);
}

std::optional<std::size_t> Layer::IndexOf(std::string_view leaf) const {
  if (const auto index = model_.IndexOf(Cat(StemOf(name_), leaf))) return index;
  return model_.IndexOfStored(artifact(), Cat(StemOf(stored_name_), leaf));
}

bool Layer::IsInFile(std::string_view leaf) const {
  return artifact() != nullptr &&
         std::ranges::binary_search(artifact()->tensor_names, Cat(StemOf(stored_name_), leaf));
}

bool Layer::Has(std::string_view leaf) const { return IndexOf(leaf) || IsInFile(leaf); }

std::optional<Tensor> Layer::FindDispensable(std::string_view leaf) {
  const std::optional<std::size_t> index = IndexOf(leaf);
  if (!index) return std::nullopt;
  const auto known = std::ranges::find(used_, *index, &UsedCompanion::index);
  if (known != used_.end()) return known->tensor;
  used_.push_back({std::string(leaf), *index, model_.entries()[*index].Resolve()});
  return used_.back().tensor;
}

std::optional<Tensor> Layer::Find(std::string_view leaf) {
  std::optional<Tensor> companion = FindDispensable(leaf);
  if (companion || !IsInFile(leaf)) return companion;
  Refuse(Cat("it needs ", NameOf(leaf), ", which the file has but the selection leaves out"));
}

Tensor Layer::Need(std::string_view leaf) {
  if (std::optional<Tensor> companion = Find(leaf)) return *companion;
  RefuseMisfit(Cat("it needs ", NameOf(leaf), ", which is missing"));
}

Tensor Layer::Need(std::string_view leaf, std::initializer_list<DType> dtypes, const Shape& shape,
                   std::string_view because) {
  Tensor companion = Need(leaf);
  if (!IsOneOf(companion.dtype(), dtypes)) {
    Refuse(Cat(NameOf(leaf), " is ", TypeOf(companion), ", not ", DTypesText(dtypes)));
  }
  if (companion.shape() != shape) RefuseShape(leaf, companion, shape, because);
  return companion;
}

Tensor Layer::NeedFloats(std::string_view leaf, const Shape& shape, std::string_view because) {
  Tensor companion = Need(leaf);
  RequireFloats(leaf, companion);
  if (companion.shape() != shape) RefuseShape(leaf, companion, shape, because);
  return companion;
}

Settings Layer::NeedJson(std::string_view leaf) {
  const Tensor text = Need(leaf);
  if (text.dtype() != DType::kU8 || text.size() > kMaxDescriptorBytes) {
    Refuse(Cat(NameOf(leaf), " is ", TypeOf(text), ", not a short JSON text in U8"));
  }
  const std::string bytes = ReadString(*BytesOf(text), 0, text.size());
  const Path file = path().value_or("a checkpoint in memory");
  try {
    return Settings(ParseJson(bytes, file), file).WithLead(Cat(Lead(), "in ", NameOf(leaf), ", "));
  } catch (const ArtifactError& error) {  // Nothing is read here, so it is no IoError.
    Refuse(Cat(NameOf(leaf), " is damaged: ", CauseOf(error, Voice::kCpp)));
  }
}

std::vector<std::int64_t> Layer::NeedIntegers(std::string_view leaf, std::int64_t count) {
  const Tensor companion = Need(leaf);
  if (Info(companion.dtype()).kind != DTypeKind::kInteger || companion.size() != count) {
    Refuse(Cat(NameOf(leaf), " is ", TypeOf(companion), ", not ", Count(count, "integer")));
  }
  std::vector<double> values(count);
  companion.Read(0, values);
  std::vector<std::int64_t> integers;
  for (const double value : values) {
    if (std::abs(value) > 0x1p53) Refuse(Cat(NameOf(leaf), " holds ", Figure(value)));
    integers.push_back(static_cast<std::int64_t>(value));
  }
  return integers;
}

GroupIndex Layer::NeedGroupIndex(std::string_view leaf, std::int64_t columns) {
  return {Need(leaf, {DType::kI32, DType::kI64}, {columns}, Count(columns, "column")),
          [path = path(), lead = Lead() + NameOf(leaf)](std::int64_t column, double group,
                                                        std::int64_t groups) {
            ThrowAt(path, [&](Voice) {
              return Cat(lead, " is out of range: it puts column ", column, " in group ",
                         Exact(group), ", and the last group is ", groups - 1);
            });
          }};
}

std::optional<Settings> Layer::settings() const {
  const std::optional<Settings>& settings = model_.SettingsOf(payload_);
  if (!settings) return std::nullopt;
  const std::string method = settings->Text("quant_method").value();
  const auto reads_it = [&](const Scheme& scheme) {
    return std::ranges::find(scheme.methods, method) != scheme.methods.end();
  };
  if (std::ranges::none_of(Schemes(), reads_it)) {
    Refuse(Cat("the quant_method ", Quoted(method), " of ", PathText(settings->path().filename()),
               " is unknown"));
  }
  return settings->WithLead(Lead());
}

std::string Layer::method() const {
  const std::optional<Settings> found = settings();
  return found ? found->Text("quant_method").value() : "";
}

Settings Layer::NeedSettings(std::string_view method, std::string_view purpose) const {
  std::optional<Settings> found = settings();
  if (!found) RefuseAsAmbiguous(purpose);
  if (const std::string theirs = found->Text("quant_method").value(); theirs != method) {
    RefuseMisfit(Cat("it is stored as ", method, " stores a weight, but the quant_method of ",
                     PathText(found->path().filename()), " is ", Quoted(theirs)));
  }
  return std::move(*found);
}

std::optional<Settings> Layer::header_layers() const {
  const std::optional<Settings>& layers = model_.HeaderLayersOf(payload_);
  return layers ? std::optional(layers->WithLead(Lead())) : std::nullopt;
}

void Layer::RequirePayload(std::initializer_list<DType> dtypes, std::size_t min_rank,
                           std::size_t max_rank) const {
  if (!IsOneOf(dtype(), dtypes)) Refuse(Cat("this scheme stores ", DTypesText(dtypes)));
  if (shape().size() < min_rank || shape().size() > max_rank) Refuse("it is not a matrix");
  if (payload_.size() == 0) Refuse("it is empty");
}

void Layer::RequireFloats(std::string_view leaf, const Tensor& companion) const {
  const DTypeInfo& info = Info(companion.dtype());
  if (info.kind == DTypeKind::kFloat && info.block_values == 1) return;
  Refuse(Cat(NameOf(leaf), " is ", TypeOf(companion), ", not floats"));
}

std::string Layer::Lead() const {
  return Cat("cannot dequantise ", NameText(name_), " ", TypeOf(payload_), ": ");
}

std::optional<Path> Layer::path() const {
  return artifact() != nullptr ? std::optional(artifact()->path) : std::nullopt;
}

void Layer::Refuse(std::string_view reason) const {
  ThrowAt(path(), [&](Voice) { return Cat(Lead(), reason); });
}

void Layer::RefuseMisfit(std::string_view reason) const {
  throw SchemeMisfit(path(), Cat(Lead(), reason));
}

void Layer::RefuseShape(std::string_view leaf, const Tensor& companion, const Shape& wanted,
                        std::string_view because) const {
  RefuseMisfit(Cat("the shape of ", NameOf(leaf), " is ", ShapeText(companion.shape()),
                   ", but for ", because, " it must be ", ShapeText(wanted)));
}

void Layer::RefuseAsAmbiguous(std::string_view purpose) const {
  ThrowAt(path(), [&](Voice voice) {
    return Cat(Lead(), "it is ambiguous without its configuration, which gives ", purpose,
               "; put the model's config.json beside the weights",
               Say(voice, ", or name it in DequantizeOptions::config", ""));
  });
}

}  // namespace ckptest::detail
