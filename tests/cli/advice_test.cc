// The flags that the command advises are followed here, and must work.
#include <algorithm>
#include <iomanip>
#include <sstream>
#include <string>
#include <vector>

#include "command_fixture.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class Advice : public CommandTest {
 protected:
  // Each of four layers has values of its own. `more` are whole names.
  void WriteLayers(const Path& file, const std::string& prefix, int first = 0,
                   const std::vector<std::string>& more = {}) const {
    std::vector<MadeTensor> tensors;
    for (int i = 0; i < 4; ++i) {
      for (const char* part : {".q.w", ".k.w", ".v.w", ".norm.w"}) {
        tensors.push_back(Noise(prefix + std::to_string(first + i) + part, {4}, i));
      }
    }
    for (const std::string& name : more) tensors.push_back(Noise(name, {4}, 9));
    WriteModel(file, tensors);
  }

  Arguments AdvisedFlags(const Arguments& arguments) const {
    const Finished done = Run(arguments);
    EXPECT_NE(done.code, 0);
    const std::string said = done.out + done.err;
    const std::size_t start = std::min(said.find("to pair the names"), said.size());
    std::istringstream line(said.substr(start, said.find('\n', start) - start));
    Arguments flags;
    for (std::string word; line >> std::quoted(word);) {
      if (!flags.empty() || word.starts_with("--")) flags.push_back(word);
    }
    return flags;
  }

  int CodeWhenFollowed(Arguments arguments) const {
    const Arguments flags = AdvisedFlags(arguments);
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    return Run(arguments).code;
  }

  const Arguments diff_ = {"diff", "a.gguf", "b.gguf"};
};

TEST_F(Advice, WorksThoughBothSidesAreStripped) {
  const std::pair<const char*, const char*> prefixes[] = {
      {"h.", "module.h."},           {"model.h.", "model.model.h."},
      {"model.h.", "model.text.h."}, {"model.text.h.", "model.h."},
      {"params/h.", "h."},           {"a.h.", "b.h."}};
  for (const auto& [reference, actual] : prefixes) {
    for (const std::vector<std::string>& shared : {std::vector<std::string>{}, {"model.head"}}) {
      WriteLayers("a.gguf", reference, 0, shared);
      WriteLayers("b.gguf", actual, 0, shared);
      EXPECT_EQ(CodeWhenFollowed(diff_), 0) << reference << " and " << actual;
    }
  }
}

TEST_F(Advice, WorksAgainstALock) {
  WriteLayers("a.gguf", "h.");
  WriteLayers("b.gguf", "_orig_mod.h.");
  Run({"lock", "a.gguf", "-o", "a.lock"});
  EXPECT_EQ(CodeWhenFollowed({"check", "b.gguf", "--lock", "a.lock"}), 0);
}

TEST_F(Advice, ReckonsWithTheFlagsThatWereGiven) {
  WriteLayers("a.gguf", "h.");
  WriteLayers("b.gguf", "module._orig_mod.h.");
  const Arguments half = {"diff", "a.gguf", "b.gguf", "--strip-prefix", "module."};
  EXPECT_THAT(Refusal(half), HasSubstr("replace the prefixes that were given"));
  EXPECT_THAT(AdvisedFlags(half), ElementsAre("--strip-prefix", "module._orig_mod."));
  // Stripping would leave the second glob with nothing to match.
  EXPECT_THAT(AdvisedFlags({"diff", "a.gguf", "b.gguf", "--select", "h.*", "--select", "mod*"}),
              IsEmpty());
}

TEST_F(Advice, IsNotGivenForOtherLayersOrAnInnerPart) {
  WriteLayers("a.gguf", "h.");
  WriteLayers("b.gguf", "h.", 1);
  EXPECT_THAT(Run(diff_).out, AllOf(HasSubstr("unexpected (4): h.4."), Not(HasSubstr("prefix"))));
  WriteLayers("a.gguf", "net.h.");
  WriteLayers("b.gguf", "net.default.h.");
  EXPECT_EQ(CodeWhenFollowed(diff_), 0);
  WriteModel("a.gguf", {Noise("h.0.A.w", {4}, 1), Noise("h.1.B.w", {4}, 1)});
  WriteModel("b.gguf", {Noise("h.0.A.default.w", {4}, 1), Noise("h.1.B.default.w", {4}, 1)});
  EXPECT_THAT(Refusal(diff_), AllOf(HasSubstr("inner part \"default\""), Not(HasSubstr("--")),
                                    Not(HasSubstr("()"))));
}

TEST_F(Advice, OffersTheLayoutOnlyWhereItPairsTheNames) {
  const std::string source = DataPath("quants/llama/model.safetensors");
  const std::string gguf = DataPath("quants/llama/Q8_0.gguf");
  EXPECT_EQ(CodeWhenFollowed({"diff", source, gguf, "--relerr", "0.02"}), 0);
  WriteLayers("unknown.gguf", "blk.");
  WriteLayers("other.gguf", "h.");
  EXPECT_THAT(Refusal({"diff", source, "unknown.gguf"}), Not(HasSubstr("--hf-layout")));
  EXPECT_THAT(Refusal({"diff", DataPath("safetensors/sharded"), gguf}),
              Not(HasSubstr("--hf-layout")));
  // The flag does not apply to a lock.
  Run({"lock", gguf, "-o", "gguf.lock"});
  EXPECT_THAT(AdvisedFlags({"check", source, "--lock", "gguf.lock"}), IsEmpty());
}

TEST_F(Advice, IsInFlagsAndLeavesNamesFromFilesAlone) {
  WriteLayers("a.gguf", "h.", 0, {"Lock::Of", "m.Lock::Of"});
  EXPECT_EQ(Refusal({"ls", "a.gguf", "--strip-prefix", "m."}),
            "ckptest: --strip-prefix makes two names collide: \"Lock::Of\" and \"m.Lock::Of\" both "
            "become \"Lock::Of\"\n");
  EXPECT_THAT(Refusal({"ls", "a.gguf", "--hf-layout"}), HasSubstr("; --hf-layout knows bert"));
}

using Spans = CommandTest;

TEST_F(Spans, AreChosenWithOver) {
  std::vector<float> values(400, 1);
  WriteModel("a.gguf", {Floats("w", {100, 4}, values), Floats("b", {2}, {1, 1})});
  values[30] = 0;
  WriteModel("b.gguf", {Floats("w", {100, 4}, values), Floats("b", {2}, {1, 1})});
  const auto diff = [&](const char* relerr, const char* over) {
    return Run({"diff", "a.gguf", "b.gguf", "--relerr", relerr, "--over", over});
  };
  EXPECT_EQ(diff("0.1", "tensor").code, 0);
  EXPECT_EQ(diff("0.1", "matrix").code, 0);
  EXPECT_EQ(diff("0.04995", "tensor").code, 1);
  EXPECT_EQ(diff("0.04995", "all").code, 0);
  EXPECT_THAT(diff("0.1", "row").out, AllOf(HasSubstr("row 7"), HasSubstr("--over tensor")));
  EXPECT_THAT(diff("0.1", "rows").err, HasSubstr("row, matrix, tensor or all"));
  EXPECT_THAT(Refusal({"diff", "a.gguf", "b.gguf", "--over", "row"}), HasSubstr("needs a bound"));
}

}  // namespace
}  // namespace ckptest::test
