// `check --source`, several paths in one call, and the page's colours.
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "command_fixture.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

// A real conversion, its source, and a copy whose first v_proj is damaged.
class AgainstSource : public CommandTest {
 protected:
  AgainstSource() {
    std::filesystem::create_directory(dir_ / "src");
    dir_.Write("src/model.safetensors", ReadFile(DataPath("quants/qwen3/model.safetensors")));
    const Path gguf = DataPath("quants/qwen3/Q8_0.gguf");
    const Tensor values = Checkpoint::Open(gguf).at("blk.0.attn_v.weight");
    dir_.Write("good.gguf", ReadFile(gguf));
    dir_.Write("bad.gguf",
               ReadFile(gguf).replace(*detail::DataOf(values).origin->offset + 2, 32, 32, 'x'));
  }

  Finished Check(Arguments arguments) const {
    arguments.insert(arguments.begin(), {"check", "--source", "src"});
    return Run(arguments);
  }

  static constexpr char kFailingCell[] = "class=\"dark\" style=";
};

TEST_F(AgainstSource, PassesAConversionAndNamesADamagedTensor) {
  const Finished good = Check({"good.gguf", "--rounded"});
  EXPECT_EQ(good.code, 0);
  EXPECT_THAT(good.out, AllOf(HasSubstr("\nagainst src ("), HasSubstr("PASS  IsFaithfulTo: "),
                              HasSubstr("PASS  IsRoundedFrom: "), HasSubstr("not compared: ")));
  const Finished bad = Check({"bad.gguf"});
  EXPECT_EQ(bad.code, 1);
  EXPECT_THAT(bad.out, AllOf(HasSubstr("FAIL  IsFaithfulTo: "), HasSubstr("v_proj")));
  EXPECT_EQ(Check({"good.gguf", "--slack", "0.1"}).code, 1);
  EXPECT_EQ(Check({"good.gguf", "--hf-layout", "--dequantize"}).out, Check({"good.gguf"}).out);
}

TEST_F(AgainstSource, SelectsByTheNamesOfEitherSideAndSaysWhatItLeftOut) {
  for (const char* damaged : {"*.v_proj.*", "blk.0.attn_v.*"}) {
    EXPECT_EQ(Check({"bad.gguf", "--select", damaged}).code, 1) << damaged;
    for (const char* flag : {"--except", "--ignore"}) {
      const Finished rest = Check({"bad.gguf", flag, damaged});
      EXPECT_EQ(rest.code, 0) << flag << damaged;
      EXPECT_THAT(rest.out, HasSubstr("ignored (model.layers.0.self_attn.v_proj.weight)"));
    }
  }
  EXPECT_THAT(Check({"bad.gguf", "--select", "*.mlp.*"}).out,
              HasSubstr("PASS  IsFaithfulTo: all 3 tensors"));
  EXPECT_EQ(Check({"good.gguf", "--select", "*.mpl.*"}).code, 2);
  EXPECT_EQ(Check({"good.gguf", "--except", "*"}).code, 2);
  EXPECT_EQ(Check({"good.gguf", "--ignore", "*"}).code, 2);
}

TEST_F(AgainstSource, ASelectionDoesNotHideWhatItLacks) {
  const MadeTensor first = Noise("a.0.w", {4, 8}, 1);
  WriteModel("whole.gguf", {first, Noise("a.0.b", {8}, 2), Noise("a.1.w", {4, 8}, 3)});
  WriteModel("part.gguf", {first, Noise("a.1.w", {4, 8}, 3)});
  const auto select = [&](const char* glob) {
    return Run({"check", "part.gguf", "--source", "whole.gguf", "--strip-prefix", "a.", "--select",
                glob})
        .code;
  };
  EXPECT_EQ(select("0.*"), 1);
  EXPECT_EQ(select("1.*"), 0);
}

TEST_F(AgainstSource, ASelectedWeightKeepsItsScales) {
  const Finished part =
      Run({"check", DataPath("rounding/int4"), "--source", DataPath("rounding/source"), "--select",
           "*.q_proj.weight", "--rounded"});
  EXPECT_EQ(part.code, 0) << part.out << part.err;
}

TEST_F(AgainstSource, MergesTheAdapter) {
  const std::string base = DataPath("adapters/bases/llama");
  const auto code = [&](const std::string& path) {
    return Run({"check", path, "--source", base, "--adapter", DataPath("adapters/plain"),
                "--select", "*.q_proj.*"})
        .code;
  };
  EXPECT_EQ(code(DataPath("adapters/merged/plain.safetensors")), 0);
  EXPECT_EQ(code(base), 1);
}

TEST_F(AgainstSource, ReportsEachOfSeveralPaths) {
  EXPECT_EQ(Check({"good.gguf", "good.gguf"}).code, 0);
  EXPECT_EQ(Check({"bad.gguf", "good.gguf"}).code, 1);
  const Finished all =
      Check({"gone.gguf", "bad.gguf", "good.gguf", "--junit", "r.xml", "--html", "p.html"});
  EXPECT_EQ(all.code, 2);
  EXPECT_THAT(all.out, EndsWith("3 checkpoints: 1 passes, 1 fails, 1 cannot be judged\n"
                                "ERROR  gone.gguf\nFAIL  bad.gguf\nPASS  good.gguf\n"));
  EXPECT_THAT(Contents("r.xml"), AllOf(HasSubstr("tests=\"9\" failures=\"1\" errors=\"1\""),
                                       HasSubstr("<testsuite name=\"good.gguf\" tests=\"4\"")));
  EXPECT_THAT(Contents("p.html"), AllOf(HasSubstr("gone.gguf"), HasSubstr("fails: unfaithful")));

  const auto json = nlohmann::json::parse(Check({"good.gguf", "gone.gguf", "--json"}).out);
  EXPECT_EQ(json.at("outcome"), "error");
  EXPECT_EQ(json.at("source").at("path"), "src");
  EXPECT_EQ(json.at("inputs").at(0).at("outcome"), "holds");
  EXPECT_EQ(json.at("inputs").at(1).at("checkpoint").at("path"), "gone.gguf");
}

TEST_F(AgainstSource, HoldsEachPathAgainstTheLockToo) {
  Run({"lock", "good.gguf", "--hf-layout", "-o", "l.json"});
  EXPECT_THAT(
      Check({"good.gguf", "bad.gguf", "--hf-layout", "--lock", "l.json", "--ignore", "*v_proj*"})
          .out,
      AllOf(HasSubstr("FAIL  MatchesLock"), EndsWith("PASS  good.gguf\nFAIL  bad.gguf\n")));
}

TEST_F(AgainstSource, RefusesAWrongCall) {
  for (const char* flag : {"--rounded", "--adapter=src", "--slack=2", "--ignore=x", "--html=p"}) {
    EXPECT_THAT(Refusal({"check", "good.gguf", flag}), HasSubstr("requires --source"));
  }
  EXPECT_THAT(Check({"good.gguf", "bad.gguf", "--slack", "0"}).err, HasSubstr("--slack must be"));
  dir_.Write("src/config.json", "{}");
  for (const char* input : {"src/model.safetensors", "src/config.json", "bad.gguf"}) {
    EXPECT_THAT(Check({"good.gguf", "bad.gguf", "--html", input}).err, HasSubstr("would replace"));
  }
  Check({"good.gguf", "--junit", "r.xml"});
  Refusal({"check", "good.gguf", "bad.gguf", "--source", "gone", "--junit", "r.xml"});
  EXPECT_THAT(Contents("r.xml"), HasSubstr("tests=\"1\" failures=\"0\" errors=\"1\""));
}

TEST_F(AgainstSource, OnlyWhatFailsIsRedOnAPageWithBounds) {
  for (const std::string subject : {"good.gguf", "bad.gguf"}) {
    Check({subject, "--html", "check.html"});
    Run({"diff", "src", subject, "--hf-layout", "--relerr", "0.01", "--html", "diff.html"});
    for (const std::string& page : {Contents("check.html"), Contents("diff.html")}) {
      EXPECT_THAT(page, HasSubstr("Error over its bound"));
      EXPECT_EQ(page.find(kFailingCell) != std::string::npos, subject == "bad.gguf");
      EXPECT_EQ(page.find(kFailingCell), page.rfind(kFailingCell));
    }
  }
}

TEST_F(AgainstSource, InitWritesTheTest) {
  Run({"init", "good.gguf", "--source", "src", "--rounded", "--slack", "1.5", "--ignore", "x"});
  EXPECT_THAT(
      Contents("checkpoint_test.cc"),
      AllOf(HasSubstr("kSource = Path(PROJECT_DIR) / \"src\";"), Not(HasSubstr("DISABLED_")),
            HasSubstr("IsFaithfulTo(Source(), {.slack = 1.5, .ignore = {\"x\"}})"),
            HasSubstr("IsRoundedFrom(Source(), ")));
  Run({"init", "bad.gguf", "--source", "src", "-o", "other"});
  EXPECT_THAT(Contents("other/checkpoint_test.cc"), HasSubstr("DISABLED_IsFaithfulTo"));
}

}  // namespace
}  // namespace ckptest::test
