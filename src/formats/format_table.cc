#include "formats/format_table.h"

#include <algorithm>

#include "formats/dcp/dcp.h"
#include "formats/gguf/gguf.h"
#include "formats/numpy/npy.h"
#include "formats/onnx/onnx.h"
#include "formats/pt2/pt2.h"
#include "formats/pytorch/torch_save.h"
#include "formats/safetensors/safetensors.h"
#include "tensor/name_views.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// A sorted table, whose first entry has an empty key and then the count of shards and the version.
bool StartsAsTensorFlowIndex(std::string_view head) {
  return head.size() > 12 && head.starts_with(std::string_view("\0\0", 2)) && head[3] == '\x08' &&
         head.substr(5, 7).find("\x1A\x02\x08\x01") != head.npos;
}

bool StartsAsOcdbt(std::string_view head) {
  return head.starts_with("\x0C\xDB\x3A\x2A") || head.starts_with("\x0C\xDB\x20\xDE");
}

bool StartsAsOldGgml(std::string_view head) {
  return head.starts_with("lmgg") || head.starts_with("fmgg") || head.starts_with("tjgg");
}

bool StartsAsHdf5(std::string_view head) { return head.starts_with("\x89HDF\r\n"); }
bool StartsAsLiteRt(std::string_view head) {
  return head.size() > 4 && head.substr(4, 4) == "TFL3";
}
bool IsTorchZipAndNoPt2(const ZipArchive& zip) { return !IsPt2(zip) && IsTorchZip(zip); }
bool IsKerasZip(const ZipArchive& zip) { return zip.Find("model.weights.h5") != nullptr; }

constexpr std::string_view kExportAdvice = "export its tensors to safetensors or .npz";

constexpr FormatRow kFormatRows[] = {
    {.title = "DCP",
     .names = {"__*.distcp"},
     .fills_folder = IsDcpDirectory,
     .read_folder = ReadDcp},
    {.title = "safetensors",
     .names = {"*.safetensors"},
     .starts_as = StartsAsSafetensors,
     .resembles = ResemblesSafetensors,
     .read = ReadSafetensors,
     .has_index = true},
    {.title = "GGUF",
     .names = {"*.gguf"},
     .starts_as = StartsAsGguf,
     .read = ReadGguf,
     .read_with_parts = ReadGgufOrItsSplit,
     .read_numbered = ReadGgufSplit},
    {.title = "PyTorch",
     .names = {"*.pt", "*.pth", "*.ckpt", "*pytorch_model*.bin", "adapter_model.bin"},
     .doubtful_name = "*.bin",
     .starts_as = IsLegacyTorch,
     .read = ReadLegacyTorch,
     .has_index = true,
     .fills_zip = IsTorchZipAndNoPt2,
     .read_zip = ReadTorchZip},
    {.title = "torch.export", .names = {"*.pt2"}, .fills_zip = IsPt2, .read_zip = ReadPt2},
    {.title = "NumPy",
     .names = {"*.npy", "*.npz"},
     .starts_as = StartsAsNpy,
     .read = ReadNpy,
     .fills_zip = IsNpz,
     .read_zip = ReadNpz},
    {.title = "ONNX", .names = {"*.onnx"}, .resembles = ResemblesOnnx, .read = ReadOnnx},

    // The formats that are only named.
    {.title = "a part of a TensorFlow SavedModel",
     .names = {"saved_model.pb", "saved_model.pbtxt"},
     .advice = kExportAdvice},
    {.title = "a part of a TensorFlow checkpoint bundle",
     .names = {"*.data-*-of-*", "*ckpt*.index", "variables.index"},
     .starts_as = StartsAsTensorFlowIndex,
     .advice = kExportAdvice},
    {.title = "a part of an Orbax checkpoint",
     .names = {"_CHECKPOINT_METADATA", "_METADATA", "*.ocdbt", "_sharding"},
     .starts_as = StartsAsOcdbt,
     .advice = kExportAdvice},
    {.title = "a part of a Zarr array, as in an Orbax checkpoint",
     .names = {".zarray", "zarr.json"},
     .advice = kExportAdvice},
    {.title = "a Flax checkpoint", .names = {"*.msgpack"}, .advice = kExportAdvice},
    {.title = "an HDF5 file", .names = {"*.h5", "*.hdf5"}, .starts_as = StartsAsHdf5},
    {.title = "a Keras model", .names = {"*.keras"}, .fills_zip = IsKerasZip},
    {.title = "an ONNX model's external data without the model",
     .names = {"*.onnx?data", "*.onnx?data_*"},
     .advice = "open the .onnx file that refers to it"},
    {.title = "an OpenVINO model", .names = {"openvino_*model*.bin"}},
    {.title = "a LiteRT model", .names = {"*.tflite"}, .starts_as = StartsAsLiteRt},
    {.title = "a GGML file from before GGUF",
     .starts_as = StartsAsOldGgml,
     .advice = "convert it with llama.cpp"},
};

template <class Fits>
const FormatRow* FirstFormatRow(const Fits& fits) {
  const auto row = std::find_if(std::begin(kFormatRows), std::end(kFormatRows), fits);
  return row == std::end(kFormatRows) ? nullptr : row;
}

// The first row whose `test` is there, and holds of `subject`.
template <class Test, class Subject>
const FormatRow* FirstFormatRow(Test FormatRow::*test, const Subject& subject) {
  return FirstFormatRow(
      [&](const FormatRow& row) { return row.*test != nullptr && (row.*test)(subject); });
}

}  // namespace

std::span<const FormatRow> FormatRows() { return kFormatRows; }

const FormatRow* FormatByHead(std::string_view head) {
  const FormatRow* row = FirstFormatRow(&FormatRow::starts_as, head);
  return row != nullptr ? row : FirstFormatRow(&FormatRow::resembles, head);
}

const FormatRow* FormatByName(std::string_view name) {
  const auto fits = [&](std::string_view glob) { return !glob.empty() && GlobMatches(glob, name); };
  return FirstFormatRow(
      [&](const FormatRow& row) { return std::any_of(row.names.begin(), row.names.end(), fits); });
}

const FormatRow* FormatByDoubtfulName(std::string_view name) {
  return FirstFormatRow([&](const FormatRow& row) {
    return !row.doubtful_name.empty() && GlobMatches(row.doubtful_name, name);
  });
}

const FormatRow* FormatByMembers(const ZipArchive& zip) {
  return FirstFormatRow(&FormatRow::fills_zip, zip);
}

const FormatRow* FormatByFolder(const std::vector<std::string>& names) {
  return FirstFormatRow(&FormatRow::fills_folder, names);
}

bool StartsAsZip(std::string_view head) {
  return head.starts_with(kZipMagic) || head.starts_with("PK\5\6");
}

std::string UnreadFormatText(const FormatRow& row) {
  return Cat(row.title, ", which is unsupported", row.advice.empty() ? "" : "; ", row.advice);
}

}  // namespace ckptest::detail
