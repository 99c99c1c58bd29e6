// Holding a converted or quantised model against the one that it was made from:
//
//   EXPECT_THAT(Dequantized(awq), CheckpointNear(source, {.relerr = 0.15}));
//   EXPECT_THAT(InHuggingFaceLayout(gguf), CheckpointNear(source, {.relerr = 0.1}));
#pragma once

#include "ckptest/checkpoint.h"
#include "ckptest/options.h"

namespace ckptest {

struct DequantizeOptions {
  NameTheFields _ = {};
  Path config = {};  // A config.json, for weights that have none beside them.
};

// A lazy view with each quantised weight as F32, under the name and shape that it had before, and
// without its companion tensors (scales, zero points and the like). It knows FP8, INT8, GPTQ, AWQ,
// compressed-tensors, NVFP4, MXFP4, bitsandbytes, MLX, ComfyUI and ONNX Runtime. Other tensors
// stay, so a plain checkpoint comes back as it is. So do ggml's blocks, which decode by themselves,
// except that an NVFP4 weight takes up its ".scale".
//
// Packed data never passes through. It throws ArtifactError, with the tensor and the reason, for a
// scheme that is unknown or ambiguous without its configuration, for shapes that contradict the
// configuration, and for a weight that lacks a companion. A g_idx is checked when it is read.
Checkpoint Dequantized(const Checkpoint& checkpoint, const DequantizeOptions& options = {});

// A lazy view that undoes what llama.cpp's converter does: it restores the names, and puts back
// what was permuted, transposed, split, joined, stacked or shifted. A LoRA gets PEFT's names.
// Tables that the converter computes, such as rope_freqs.weight, are left out. A tensor with any
// other name stays as it is, so that a comparison reports it. A quantised tensor keeps its dtype if
// whole blocks move, and otherwise its encoding().
//
// In an ONNX model, the weights that PyTorch's exporter left anonymous and transposed get their
// names and shapes back, from the graph's nodes. What the graph cannot name stays as it is.
//
// A GGUF's metadata gives its architecture. Throws ArtifactError, which lists the known ones, for
// any other, and UsageError for a checkpoint that is not a GGUF or ONNX file or a view of one.
Checkpoint InHuggingFaceLayout(const Checkpoint& gguf);

// A lazy view of the base after PEFT's merge_and_unload, with the base's names and dtypes. The
// adapter is a LoRA, rsLoRA or DoRA, and is merged by the adapter_config.json beside it.
//
// Every tensor of the adapter must find its place. It throws ArtifactError, with the name, for one
// that does not or that contradicts the configuration, for a method or a setting that it cannot
// follow, and for a quantised weight: pass Dequantized(base).
Checkpoint Merged(const Checkpoint& base, const Checkpoint& adapter);

}  // namespace ckptest
