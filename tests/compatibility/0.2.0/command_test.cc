// The command's new flags and JSON keys.
#include "support.h"

namespace {

using ::testing::Contains;
using ::testing::SizeIs;

class Command : public Release {
 protected:
  static Json JsonOf(const std::string& arguments, int code = 0) {
    const Finished run = Shell("'" CKPTEST_PROGRAM "' " + arguments + " --json");
    EXPECT_EQ(run.code, code) << arguments << "\n" << run.out;
    return Json::parse(run.out);
  }

  static auto Has(const std::string& pointer, const Json& value) {
    return JsonAt(pointer, JsonEq(value));
  }
  static ::testing::Matcher<const Json&> HasCheck(const char* name, const char* outcome) {
    return JsonAt("/checks", Contains(AllOf(Has("/name", name), Has("/outcome", outcome))));
  }
};

TEST_F(Command, Dequantizes) {
  const std::string flags = " --dequantize --select '*.up_proj.weight'";
  EXPECT_THAT(JsonOf("ls data/int4" + flags),
              AllOf(Has("/schemes/int4", 7), Has("/tensors/0/encoding", "int4")));
  JsonOf("diff data/source data/int4 --relerr 0.1" + flags);
  JsonOf("diff data/source data/int4 --relerr 0.1", 1);
  JsonOf("diff data/hidden.safetensors data/hidden.onnx --hf-layout");
}

TEST_F(Command, DiffsOverSpansAndNotesSettings) {
  // The relerr is 1 for the second row or matrix, 0.1 for the tensor, and 0.01 for all.
  const auto save = [](const char* path, double value) {
    SaveTensors(path, {{"v", Vector({100})}, {"w", Tensor({2, 1, 1}, {10, value})}});
  };
  save("a.safetensors", 1);
  save("b.safetensors", 2);
  const std::string diff = "diff a.safetensors b.safetensors --relerr ";
  EXPECT_THAT(JsonOf(diff + "0.2 --over row", 1), JsonAt<std::string>("/tensors/0/advice"));
  JsonOf(diff + "0.2 --over matrix", 1);
  JsonOf(diff + "0.2 --over tensor");
  JsonOf(diff + "0.02 --over all");
  JsonOf("lock a.safetensors -o a.json");
  JsonOf("check b.safetensors --lock a.json --relerr 0.03 --over tensor", 1);
  JsonOf("check b.safetensors --lock a.json --relerr 0.03 --over all");

  Edited("base", "/rms_norm_eps", 0.01);
  EXPECT_THAT(JsonOf("diff data/base edited"), JsonAt<Names>("/settings", SizeIs(1)));
}

TEST_F(Command, DiffsInOrder) {
  Trace trace;
  for (const char* name : {"c", "b", "a"}) trace.Record(name, Vector({1}));
  const Checkpoint golden = trace.checkpoint();
  WriteSafetensors(golden, "a.safetensors");
  WriteSafetensors(golden.With("c", Vector({1.001})).With("b", Vector({2})), "b.safetensors");
  EXPECT_THAT(JsonOf("diff a.safetensors b.safetensors --in-order --relerr 0.1", 1).at("in_order"),
              AllOf(Has("/first_bad", "b"), Has("/last_good", "c"), Has("/largest_jump", "b"),
                    Has("/order", {"c", "b", "a"})));
}

TEST_F(Command, LocksWithoutSketches) {
  JsonOf("lock data/source --no-sketches -o new.json");
  for (const std::string lock : {"new.json", "data/source.lock.json"}) {
    JsonOf("check data/source --lock " + lock);
    JsonOf("check data/int4 --lock " + lock, 1);
    JsonOf("check data/source --relerr 0.1 --lock " + lock, 2);
    JsonOf("check data/source --sample 0.5 --lock " + lock, 2);
  }
}

TEST_F(Command, ChecksAgainstASource) {
  const std::string check = "check data/int4 --source data/source ";
  EXPECT_THAT(JsonOf(check + "--rounded --sample 0.5 --html page.html"),
              AllOf(HasCheck("IsFaithfulTo", "holds"), HasCheck("IsRoundedFrom", "holds"),
                    Has("/source/path", "data/source"), Has("/skipped", Json::array())));
  EXPECT_THAT(ReadText("page.html"), AllOf(HasSubstr("<html"), HasSubstr("up_proj")));
  EXPECT_THAT(JsonOf(check + "--slack 0.1", 1), HasCheck("IsFaithfulTo", "violated"));
  JsonOf(check + "--slack 0.1 --ignore '*.mlp.*' --ignore '*.self_attn.*'");
  WriteSafetensors(Tuned(), "tuned.safetensors");
  EXPECT_THAT(JsonOf("check data/int4 --source tuned.safetensors --rounded", 1),
              HasCheck("IsRoundedFrom", "violated"));
  JsonOf("check data/int4 --rounded", 2);

  WriteSafetensors(Merged(OpenData("base"), OpenData("lora")), "merged.safetensors");
  JsonOf("check merged.safetensors --source data/base", 1);
  EXPECT_THAT(JsonOf("check merged.safetensors --source data/base --adapter data/lora"),
              AllOf(Has("/adapter/path", "data/lora"), JsonAt<Names>("/skipped", SizeIs(1))));
}

TEST_F(Command, ChecksSeveralPaths) {
  Edited("base", "/num_hidden_layers", 3);
  EXPECT_THAT(JsonOf("check data/base edited --source data/base", 1),
              AllOf(Has("/outcome", "violated"), Has("/source/path", "data/base"),
                    Has("/inputs/0/outcome", "holds"), Has("/inputs/1/checkpoint/path", "edited"),
                    JsonAt("/inputs/0/skipped"),
                    JsonAt("/inputs/1", HasCheck("AgreesWithItsConfig", "violated"))));
  EXPECT_THAT(
      JsonOf("check absent data/base", 2),
      AllOf(JsonAt("/inputs/0", HasCheck("Open", "error")), Has("/inputs/1/outcome", "holds")));
}

TEST_F(Command, ChecksInParts) {
  int tensors = 0;
  for (const int number : {1, 2}) {
    const Json json = JsonOf("check data/base --part " + std::to_string(number) + "/2");
    EXPECT_THAT(json, AllOf(Has("/part/number", number), Has("/part/count", 2)));
    tensors += json.at("checkpoint").at("tensors").get<int>();
  }
  EXPECT_EQ(tensors, 21);
  JsonOf("check data/base --part 3/2", 2);
  JsonOf("lock data/base -o lock.json --part 1/2", 2);
}

TEST_F(Command, StartsAProjectWithASource) {
  EXPECT_THAT(
      JsonOf("init data/int4 -o a --source data/source --rounded --slack 2 --ignore 'lm_*'"),
      AllOf(HasCheck("IsFaithfulTo", "holds"), HasCheck("IsRoundedFrom", "holds")));
  EXPECT_THAT(JsonOf("init data/base -o b --source data/base --adapter data/lora"),
              HasCheck("IsFaithfulTo", "violated"));
  EXPECT_THAT(ReadText("b/checkpoint_test.cc"), HasSubstr("DISABLED_"));
}

}  // namespace
