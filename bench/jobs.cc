// What is timed. The files are those of make_files.py, make_torch_files.py, schemes.py and
// conversions.py.
#include <ckptest/matchers.h>
#include <ckptest/trace.h>

#include "harness.h"

namespace ckptest::bench {
namespace {

using Inputs = std::vector<Path>;
using ::testing::Value;

Checkpoint Open(const Path& path) { return Checkpoint::Open(path); }

bool Near(const Inputs& in) {
  return Value(Open(in[0]), CheckpointNear(Open(in[1]), {.relerr = 0.1, .cos = 0.99}));
}

bool NearOnceDequantised(const Inputs& in) {
  return Value(Dequantized(Open(in[0])),
               CheckpointNear(Open(in[1]), {.relerr = 0.15, .cos = 0.98}));
}

bool NearInItsLayout(const Inputs& in) {
  return Value(InHuggingFaceLayout(Open(in[0])), CheckpointNear(Open(in[1]), {.relerr = 0.1}));
}

bool Faithful(const Inputs& in) { return Value(Open(in[0]), IsFaithfulTo(Open(in[1]))); }

bool FaithfulAndRounded(const Inputs& in) {
  const Checkpoint source = Open(in[1]);
  return Value(Open(in[0]), InOnePass({IsFaithfulTo(source), IsRoundedFrom(source)}));
}

bool Finite(const Inputs& in) { return Value(Open(in[0]), AllFinite()); }

// A failure with its message, and so with diagnosis.
bool Diagnosed(const Inputs& in) {
  const Checkpoint spoilt = Open(in[0]).MapTensors([](const std::string& name, const Tensor& t) {
    return name.ends_with(".q")
               ? t.Reshaped({32, 2, 64, -1}).Permuted({0, 2, 1, 3}).Reshaped(t.shape())
               : t;
  });
  ::testing::StringMatchResultListener why;
  return !CheckpointNear(Open(in[1]), {.relerr = 0.1}).MatchAndExplain(spoilt, &why) &&
         why.str().find("likely cause") != std::string::npos;
}

bool AdamWStep(const Inputs& in) {
  const Checkpoint before = Open(in[0]);
  const Checkpoint update =
      ReferenceUpdate(AdamW{.lr = 1e-3, .weight_decay = 0.01}, before, Open(in[1]));
  return Value(Open(in[2]), UpdateMatchesReference(before, update, {.relerr = 1e-3}));
}

bool LogitsAgree(const Inputs& in) {
  return Value(Open(in[0]).at("logits"), LogitsNear(Open(in[1]).at("logits"), {.kl = 0.01}));
}

bool ScanEveryScale(const Inputs& in) {
  const Checkpoint gguf = Open(in[0]);
  return ScanScales(gguf, DType::kQ8_0).Quantile(0.5) > 0 &&
         ScanScales(gguf, DType::kQ4_K).Quantile(0.5) > 0 &&
         ScanScales(gguf, DType::kQ6_K).Quantile(0.5) > 0;
}

// Made in the first round, which is therefore never the best.
const Lock& LockOfA() {
  static const Lock lock = Lock::Of(Open("a.safetensors"));
  return lock;
}

}  // namespace

std::vector<Job> AllJobs() {
  const Path a = "a.safetensors";
  const Path b = "b.safetensors";
  const Path unquantised = "unquantised.safetensors";
  return {
      {"near", {b, a}, Near},
      {"identical",
       {"a_copy.safetensors", a},
       [](const Inputs& in) { return Value(Open(in[0]), IdenticalTo(Open(in[1]))); }},
      {"finite", {a}, Finite},
      {"summarize", {a}, [](const Inputs& in) { return Summarize(Open(in[0])).l2_norm > 0; }},
      {"near_by_row",
       {b, a},
       [](const Inputs& in) {
         return Value(Open(in[0]),
                      CheckpointNear(Open(in[1]), {.relerr = 0.1, .over = Over::kRow}));
       }},
      {"diagnosed_failure", {b, a}, Diagnosed},
      {"healthy", {a}, [](const Inputs& in) { return Value(Open(in[0]), LooksHealthy()); }},
      {"lock_of", {a}, [](const Inputs& in) { return !Lock::Of(Open(in[0])).names().empty(); }},
      {"matches_lock",
       {a},
       [](const Inputs& in) { return Value(Open(in[0]), MatchesLock(LockOfA())); }},
      {"near_lock",
       {b},
       [](const Inputs& in) { return Value(Open(in[0]), NearLock(LockOfA(), {.relerr = 0.1})); }},
      {"scales_finite",
       {"q.gguf"},
       [](const Inputs& in) { return Value(Open(in[0]), ScalesFinite()); }},
      {"scan_scales", {"q.gguf"}, ScanEveryScale},
      {"near_q4_k", {"q4_k.gguf", "q4_k_source.safetensors"}, Near},
      {"near_experts", {"experts.gguf", "experts_source.safetensors"}, NearInItsLayout},
      {"near_transposed_experts",
       {"transposed_experts.gguf", "transposed_experts_source.safetensors"},
       NearInItsLayout},
      {"faithful", {"llama.gguf", "llama_source.safetensors"}, Faithful},
      {"faithful_and_rounded", {"llama.gguf", "llama_source.safetensors"}, FaithfulAndRounded},
      {"faithful_experts", {"experts.gguf", "experts_source.safetensors"}, Faithful},
      {"faithful_transposed_experts",
       {"transposed_experts.gguf", "transposed_experts_source.safetensors"},
       Faithful},
      {"near_fp8", {"fp8", unquantised}, NearOnceDequantised},
      {"near_nvfp4", {"nvfp4", unquantised}, NearOnceDequantised},
      {"near_nf4", {"nf4", unquantised}, NearOnceDequantised},
      {"near_mlx", {"mlx", unquantised}, NearOnceDequantised},
      {"near_gptq", {"gptq", unquantised}, NearOnceDequantised},
      {"near_gptq_shuffled", {"gptq_shuffled", unquantised}, NearOnceDequantised},
      {"near_awq", {"awq", unquantised}, NearOnceDequantised},
      {"near_f16", {"b_f16.safetensors", "a_f16.safetensors"}, Near},
      {"near_f16_bf16", {"b_f16.safetensors", a}, Near},
      {"near_f32", {"after.safetensors", "before.safetensors"}, Near},
      {"near_bf16_f32", {"before_bf16.safetensors", "before.safetensors"}, Near},
      {"cast_equal",
       {"before_bf16.safetensors", "before.safetensors"},
       [](const Inputs& in) { return Value(Open(in[0]), CastEqualTo(Open(in[1]))); }},
      {"adamw", {"before.safetensors", "grads.safetensors", "after.safetensors"}, AdamWStep},
      {"logits", {"b_logits.safetensors", "a_logits.safetensors"}, LogitsAgree},
      {"logits_bf16", {"b_logits_bf16.safetensors", "a_logits_bf16.safetensors"}, LogitsAgree},
      {"stable_rank",
       {"square.safetensors"},
       [](const Inputs& in) { return StableRank(Open(in[0]).at("w")) > 1; }},
      {"near_pt", {"b.pt", "a.pt"}, Near},
      {"near_pt_transposed", {"b_transposed.pt", "a_transposed.pt"}, Near},
      {"near_pt_one_transposed", {"b_transposed.pt", "a.pt"}, Near},
      {"near_dcp_rows", {"b_dcp_rows", "a_dcp_rows"}, Near},
      {"near_dcp_columns", {"b_dcp_columns", "a_dcp_columns"}, Near},
      {"near_many_tensors", {"b_many.safetensors", "a_many.safetensors"}, Near},
      {"near_200_shards", {"b_shards", "a_shards"}, Near},
      {"near_one_tensor", {"b_one.safetensors", "a_one.safetensors"}, Near},
      {"finite_20_gb", {"a_20gb.safetensors"}, Finite},
      {"near_20_gb", {"a_20gb.safetensors", "a_20gb.safetensors"}, Near},
  };
}

}  // namespace ckptest::bench
