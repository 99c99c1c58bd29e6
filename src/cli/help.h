// What --help says below the flags.
#pragma once

namespace ckptest::detail::cli {

inline constexpr char kMainHelp[] = R"(Examples:
  ckptest check model.Q4_K_M.gguf --source model/
  ckptest ls model.gguf
  ckptest diff base/ tuned/ --html diff.html
  ckptest lock model/ -o model.lock.json
  ckptest check model/ --lock model.lock.json

A checkpoint is a safetensors, GGUF, ONNX, PyTorch or NumPy file, an index of shards,
or a directory. It may be a URL: hf://OWNER/NAME[@REVISION][/PATH], or https://...
`ckptest COMMAND --help` shows the flags of a command.

Exit code: 0 if the check passes, 1 if it fails, 2 if it cannot be judged or the
call is wrong.)";

inline constexpr char kLsHelp[] = R"(Examples:
  ckptest ls model.gguf
  ckptest ls run/step-1000 --stats --select '*.lora_*')";

inline constexpr char kDiffHelp[] =
    R"(With no bound, only identical tensors pass. For a quantised or converted model,
`ckptest check ACTUAL --source REFERENCE` needs no bound, and judges the settings too.

Examples:
  ckptest diff base/ tuned/ --report diff.tsv --html diff.html
  ckptest diff model/ model.Q4_K_M.gguf --hf-layout --relerr 0.1 --cos 0.995
  ckptest diff model/ model-GPTQ/ --dequantize --relerr 0.2
  ckptest diff golden.pt port.safetensors --in-order --relerr 1e-4
  ckptest diff model/ step-1000.pt --strip-prefix module. --except 'optimizer.*')";

inline constexpr char kScalesHelp[] = R"(The exit code is 1 if a scale is not finite.

Examples:
  ckptest scales model.Q4_K_M.gguf
  ckptest scales *.gguf --out distribution.json --samples samples.json)";

inline constexpr char kLockHelp[] = R"(Examples:
  ckptest lock model/ -o model.lock.json
  ckptest lock step-1000.pt --except 'optimizer.*' -o weights.lock.json)";

inline constexpr char kCheckHelp[] =
    R"(With --source, each tensor is held to the error of its own encoding, and the settings
and the tokenizer are compared too. It needs neither --hf-layout nor --dequantize, and a
glob may use the names of either side. Of several paths, the highest exit code counts.

Examples:
  ckptest check model.gguf
  ckptest check quants/*.gguf --source model/ --html quants.html
  ckptest check merged.Q8_0.gguf --source base/ --adapter lora/ --rounded
  ckptest check hf://me/model-FP8 --source hf://me/model --part 3/16
  ckptest check hf://me/model-FP8 --source hf://me/model --sample 0.01
  ckptest check model/ --lock model.lock.json --junit report.xml
  ckptest check model.Q8_0.gguf --hf-layout --lock model.lock.json --relerr 0.01)";

inline constexpr char kInitHelp[] = R"(It overwrites nothing.

Examples:
  ckptest init model.gguf
  ckptest init model.Q4_K_M.gguf --source model/
  ckptest init run/step-1000 --except 'optimizer.*' -o contracts/)";

}  // namespace ckptest::detail::cli
