// Qwen. From Qwen3-Next on, most layers have linear attention, and norms multiply by 1 + weight.
#include "models/layouts/architectures.h"
#include "models/layouts/families/decoder.h"
#include "models/layouts/steps.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::int64_t LinearKeyHeads(const Workpiece& work) { return work.keys().Size("ssm.group_count"); }

std::int64_t LinearKeyRows(const Workpiece& work) {
  return LinearKeyHeads(work) * work.keys().Size("ssm.state_size");
}

// The source has q, k, v and z for each key head in turn.
void GroupByKeyHead(Workpiece& work) {
  const std::int64_t key_rows = LinearKeyRows(work);
  work.Split(1, {key_rows, key_rows, work.rows() - 2 * key_rows});
  work.Join(LinearKeyHeads(work), 4);
}

// The converter put the first value head of every key head first, then every second one, and so on.
void RegroupValueHeads(Workpiece& work, std::int64_t outer, std::int64_t length) {
  const std::int64_t heads = work.keys().Size("ssm.time_step_rank");
  const std::int64_t key_heads = LinearKeyHeads(work);
  work.Require(heads % key_heads == 0 && length % heads == 0,
               Cat("the ", Count(heads, "value head"), " for ", Count(key_heads, "key head"),
                   " that the metadata gives"));
  SwapRuns(work, outer, heads / key_heads, key_heads);
}

void RegroupValueRows(Workpiece& work) { RegroupValueHeads(work, 1, work.rows()); }

void RegroupValueColumns(Workpiece& work) {
  const std::int64_t rows = work.rows();
  RegroupValueHeads(work, rows, work.shape().back());
}

void RegroupValueRowsAfterQueriesAndKeys(Workpiece& work) {
  const std::int64_t before = 2 * LinearKeyRows(work);
  work.Split(1, {before, work.rows() - before});
  work.Focus(1);
  RegroupValueRows(work);
  work.Focus(0);
  work.Join(1, 2);
}

void SplitOffGate(Workpiece& work) {
  const std::int64_t gate = work.keys().Size("ssm.inner_size");
  work.Split(1, {work.rows() - gate, gate});
}

Layout QwenMoe(const HeaderKeys& keys) {
  Layout layout = PlainDecoder(keys);
  Append(layout.in_layer, Experts("shared_expert"));
  return layout;
}

// The source keeps the layers for multi-token prediction apart from the others.
void MovePredictionLayer(const HeaderKeys& keys, Layout& layout) {
  const std::optional<std::int64_t> count = keys.FindSize("nextn_predict_layers");
  const std::int64_t number = count ? keys.layer() - (keys.Size("block_count") - *count) : -1;
  if (number < 0) return;
  const std::string nextn = keys.layer_prefix() + "nextn.";
  layout.layer = Cat("mtp.layers.", number, '.');
  Append(layout.outside, {
                             {nextn + "eh_proj", "mtp.fc"},
                             {nextn + "enorm", "mtp.pre_fc_norm_embedding"},
                             {nextn + "hnorm", "mtp.pre_fc_norm_hidden"},
                             {nextn + "shared_head_norm", "mtp.norm"},
                         });
}

Layout QwenHybrid(const HeaderKeys& keys, const Rules& linear_attention) {
  Layout layout = QwenMoe(keys);
  MovePredictionLayer(keys, layout);
  SubtractOneFromNorms(layout);
  Append(layout.in_layer, {{"ssm_norm", "linear_attn.norm"}});
  Append(layout.in_layer, linear_attention);
  // Full attention's queries come with their gates.
  if (keys.LayerHas("attn_output.weight")) {
    Append(layout.in_layer, {{"attn_qkv",
                              {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
                              {SplitQkv(2)}}});
  }
  return layout;
}

Layout Qwen3Next(const HeaderKeys& keys) {
  const Step by_key_head = {Step::kRows, GroupByKeyHead};
  const Rules linear_attention = {
      {{"attn_qkv", "attn_gate"}, "linear_attn.in_proj_qkvz", {by_key_head}},
      {"ssm_in", "linear_attn.in_proj_qkvz"},  // Older files have it whole.
      {"ssm_ba", "linear_attn.in_proj_ba"},
      {"ssm_conv1d.weight", "linear_attn.conv1d.weight", {UnsqueezeKernel()}},
      {"ssm_a", "linear_attn.A_log", {LogOfNegated()}},
      {"ssm_dt.bias", "linear_attn.dt_bias"},
      {"ssm_out", "linear_attn.out_proj"},
  };
  return QwenHybrid(keys, linear_attention);
}

Layout Qwen35(const HeaderKeys& keys) {
  const Step rows = {Step::kRows, RegroupValueRows};
  const Step last_rows = {Step::kRows, RegroupValueRowsAfterQueriesAndKeys};
  const Rules linear_attention = {
      {"attn_qkv", "linear_attn.in_proj_qkv", {last_rows}},
      {"attn_gate", "linear_attn.in_proj_z", {rows}},
      {"attn_qkv_gate",
       {"linear_attn.in_proj_qkv", "linear_attn.in_proj_z"},
       {Step{Step::kRows, SplitOffGate}, last_rows, OnPart(1, rows)}},
      {"ssm_beta", "linear_attn.in_proj_b", {rows}},
      {"ssm_alpha", "linear_attn.in_proj_a", {rows}},
      {"ssm_beta_alpha",
       {"linear_attn.in_proj_b", "linear_attn.in_proj_a"},
       {SplitInHalves(), rows, OnPart(1, rows)}},
      {"ssm_conv1d.weight", "linear_attn.conv1d.weight", {last_rows, UnsqueezeKernel()}},
      {"ssm_a", "linear_attn.A_log", {rows, LogOfNegated()}},
      {"ssm_dt.bias", "linear_attn.dt_bias", {rows}},
      {"ssm_out", "linear_attn.out_proj", {Step{Step::kColumns, RegroupValueColumns}}},
  };
  return QwenHybrid(keys, linear_attention);
}

}  // namespace

std::vector<Architecture> QwenFamily() {
  return {{"qwen2", PlainDecoder},   {"qwen2vl", PlainDecoder}, {"qwen3", PlainDecoder},
          {"qwen3vl", PlainDecoder}, {"qwen2moe", QwenMoe},     {"qwen3moe", QwenMoe},
          {"qwen3next", Qwen3Next},  {"qwen35", Qwen35},        {"qwen35moe", Qwen35}};
}

}  // namespace ckptest::detail
