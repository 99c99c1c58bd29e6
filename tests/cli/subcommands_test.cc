// What each subcommand says and writes.
#include <cmath>
#include <nlohmann/json.hpp>

#include "command_fixture.h"

namespace ckptest::test {
namespace {

using nlohmann::json;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class Ls : public CommandTest {};

TEST_F(Ls, FoldsLayersOfOneTypeAndShape) {
  std::vector<MadeTensor> tensors = {Floats("head", {1, 2}, {0, 1})};
  for (int i = 0; i < 11; ++i) tensors.push_back(Floats("h." + std::to_string(i), {2}, {3, -3}));
  tensors.push_back(Floats("h.11", {1}, {2}));
  WriteModel("m.gguf", tensors);
  EXPECT_EQ(Run({"ls", "m.gguf", "--stats"}).out, R"(m.gguf
  format   GGUF
  size     928 B in 1 file
  tensors  13, with 25 values
  dtypes   F32 100 B

Tensors
  dtype  shape  count  size  min  max    rms  zeros  non-finite  name
  F32    [2]       11  88 B   -3    3      3     0%           0  h.{0..10}
  F32    [1]        1   4 B    2    2      2     0%           0  h.11
  F32    [1,2]      1   8 B    0    1  0.707    50%           0  head
)");
  EXPECT_THAT(Run({"ls", "m.gguf", "--no-fold"}).out,
              HasSubstr("h.9\n  F32    [2]        1   8 B  h.10"));
}

TEST_F(Ls, ShowsMetadataAndOpensEveryFormat) {
  EXPECT_THAT(Run({"ls", DataPath("quants/llama/Q8_0.gguf")}).out,
              ::testing::ContainsRegex("general.architecture +\"llama\""));
  for (const char* name :
       {"safetensors/sharded", "gguf/split", "dcp/four_ranks", "pytorch/module.pt",
        "pytorch/legacy.pt", "numpy/stored.npz", "numpy/version_1.npy"}) {
    const json listing = json::parse(Run({"ls", "--json", "--stats", DataPath(name)}).out);
    EXPECT_EQ(listing.at("tensors").size(), Checkpoint::Open(DataPath(name)).names().size())
        << name;
  }
}

TEST_F(Ls, ListsWhatCannotBeReadWhereChecksRefuse) {
  WriteModel("m.gguf", {{"odd", {4}, "....", 999}, Floats("plain", {1}, {5})});
  EXPECT_THAT(Run({"ls", "m.gguf", "--stats"}).out, HasSubstr("the unsupported type id 999"));
  EXPECT_EQ(
      json::parse(Run({"ls", "m.gguf", "--stats", "--json"}).out)["tensors"][1]["stats"]["max"], 5);
  EXPECT_THAT(Refusal({"diff", "m.gguf", "m.gguf"}), HasSubstr("unsupported"));
  EXPECT_EQ(Run({"check", "m.gguf"}).code, 2);
  EXPECT_EQ(Run({"check", "m.gguf", "--except", "odd"}).code, 0);
}

// Their wording is pinned by the tests of diagnosis.
std::string WithoutCauses(std::string text) {
  for (std::size_t at; (at = text.find("        likely cause: ")) != std::string::npos;) {
    text.erase(at, text.find('\n', at) + 1 - at);
  }
  return text;
}

class Diff : public CommandTest {
 protected:
  Diff() {
    const MadeTensor same = Floats("same", {}, {7});
    WriteModel("a.gguf", {same, Floats("cast", {1}, {1}), Floats("moved", {2}, {3, 4}),
                          Floats("resized", {2}, {1, 2}), Floats("gone", {1, 1}, {1})});
    WriteModel("b.gguf", {same,
                          {"cast", {1}, {'\x00', '\x3C'}, 1},
                          Floats("moved", {2}, {4, 3}),
                          Floats("resized", {3}, {5, 6, 9}),
                          Floats("new", {1}, {1})});
  }

  int CodeForMoved(const Arguments& bounds) const {
    Arguments arguments = {"diff", "--select", "moved", "a.gguf", "b.gguf"};
    arguments.insert(arguments.end(), bounds.begin(), bounds.end());
    return Run(arguments).code;
  }
};

TEST_F(Diff, CountsEachRelationAndListsTheWorst) {
  const Finished done = Run({"diff", "a.gguf", "b.gguf", "--relerr", "0.1"});
  EXPECT_EQ(done.code, 1);
  EXPECT_EQ(WithoutCauses(done.out), R"(reference  a.gguf (GGUF, 5 tensors, 28 B)
actual     b.gguf (GGUF, 5 tensors, 30 B)
tensors    1 identical, 1 cast-equal, 1 changed, 1 misshapen, 1 missing, 1 unexpected
overall    relerr 0.163, cos 0.987

On one side only
  missing: gone
  unexpected: new

Worst first
        relerr       cos  max_abs  type              name
  FAIL       -         -        -  F32[2] -> F32[3]  resized  (misshapen)
  FAIL   0.283  0.960000        1  F32[2]            moved
             0  1.000000        0  F32 -> F16[1]     cast  (cast-equal)

FAIL  4 of 6 tensors fail (each tensor: relerr <= 0.1)
)");
}

TEST_F(Diff, WritesTheReport) {
  Run({"diff", "a.gguf", "b.gguf", "--report", "r.tsv"});
  EXPECT_THAT(
      Contents("r.tsv"),
      AllOf(StartsWith("classification\trelerr_percent\tcosine\tmax_abs\tbase_dtype\ttarget_dtype\t"
                       "shape\tkey\nCHANGED\t28.28427"),
            ::testing::EndsWith(
                "\t1.0000000000e+00\tF32\tF32\t(2,)\tmoved\n"
                "CAST_EQ\t0.0000000000\t1.0000000000\t0.0000000000e+00\tF32\tF16\t(1,)\tcast\n"
                "IDENTICAL\t0.0000000000\t1.0000000000\t0.0000000000e+00\tF32\tF32\t()\tsame\n"
                "SHAPE\t\t\t\tF32\tF32\t(2,) -> (3,)\tresized\n"
                "MISSING\t\t\t\tF32\t\t(1, 1)\tgone\n"
                "UNEXPECTED\t\t\t\t\tF32\t(1,)\tnew\n")));
}

TEST_F(Diff, EveryBoundMustHold) {
  EXPECT_EQ(CodeForMoved({}), 1);
  EXPECT_EQ(CodeForMoved({"--relerr", "0.29", "--cos", "0.95", "--max-abs", "1"}), 0);
  EXPECT_EQ(CodeForMoved({"--relerr", "0.28", "--cos", "0.95", "--max-abs", "1"}), 1);
  EXPECT_EQ(CodeForMoved({"--relerr", "0.29", "--cos", "0.97", "--max-abs", "1"}), 1);
  EXPECT_EQ(CodeForMoved({"--relerr", "0.29", "--cos", "0.95", "--max-abs", "0.9"}), 1);
  for (const char* bound : {"nan", "inf", "-1", "1%", "0,5", ""}) {
    EXPECT_EQ(CodeForMoved({"--relerr", bound}), 2) << bound;
  }
}

TEST_F(Diff, WithNoBoundOnlyIdenticalPasses) {
  EXPECT_EQ(Run({"diff", "a.gguf", "b.gguf", "--select", "same"}).code, 0);
  EXPECT_EQ(Run({"diff", "a.gguf", "b.gguf", "--select", "cast"}).code, 1);
  EXPECT_EQ(Run({"diff", "a.gguf", "b.gguf", "--select", "cast", "--relerr", "0"}).code, 0);
}

TEST_F(Diff, ASelectionHidesNothingByAccident) {
  EXPECT_EQ(Run({"diff", "a.gguf", "b.gguf", "--select", "same", "--select", "gone"}).code, 1);
  EXPECT_THAT(Refusal({"diff", "a.gguf", "b.gguf", "--select", "same", "--select", "movde"}),
              HasSubstr("--select \"movde\" selects no tensor; the nearest names are moved"));
  EXPECT_THAT(Refusal({"diff", "a.gguf", "b.gguf", "--except", "*"}), HasSubstr("leave no tensor"));
}

TEST_F(Diff, AdvisesInFlags) {
  WriteModel("a.gguf", {Floats("model.q.w", {1}, {1}), Floats("model.k.w", {1}, {2})});
  WriteModel("b.gguf", {Floats("net.q.w", {1}, {1}), Floats("net.k.w", {1}, {2})});
  EXPECT_THAT(Refusal({"diff", "a.gguf", "b.gguf"}),
              HasSubstr("add --strip-prefix \"net.\" --strip-prefix \"model.\"\n"));
  EXPECT_EQ(
      Run({"diff", "--strip-prefix", "net.", "--strip-prefix=model.", "a.gguf", "b.gguf"}).code, 0);
}

TEST_F(Diff, HoldsAGgufAgainstItsSourceOnEitherSide) {
  const std::string source = DataPath("quants/llama/model.safetensors");
  const std::string gguf = DataPath("quants/llama/Q8_0.gguf");
  EXPECT_THAT(Refusal({"diff", source, gguf}), HasSubstr("add --hf-layout"));
  EXPECT_EQ(Run({"diff", source, gguf, "--hf-layout", "--relerr", "0.02"}).code, 0);
  EXPECT_EQ(Run({"diff", gguf, source, "--hf-layout", "--relerr", "0.02"}).code, 0);
  EXPECT_THAT(Refusal({"diff", source, source, "--hf-layout"}), HasSubstr("no input is one"));
}

TEST_F(Diff, ShowsThirtyWithCausesAndMapsThemAll) {
  std::vector<MadeTensor> reference;
  std::vector<MadeTensor> actual;
  for (int i = 0; i < 40; ++i) {
    const std::string name = "layers." + std::to_string(i) + ".mlp.weight";
    reference.push_back(Noise(name, {32, 32}, i));
    actual.push_back(Noise(name, {32, 32}, i, 2 + i));
  }
  WriteModel("a.gguf", reference);
  WriteModel("b.gguf", actual);
  EXPECT_THAT(Run({"diff", "a.gguf", "b.gguf", "--html", "d.html"}).out,
              AllOf(HasSubstr("The worst 30 of 40"), Not(HasSubstr("layers.9.")),
                    HasSubstr("layers.10.mlp.weight\n        likely cause: ")));
  EXPECT_THAT(Contents("d.html"),
              AllOf(HasSubstr("<caption>layers.*</caption>"), HasSubstr("<th>9</th><th>10</th>"),
                    HasSubstr(">mlp.weight</th><td><a href=\"#t39\""), HasSubstr("<tr id=\"t39\">"),
                    HasSubstr("likely cause"), Not(HasSubstr("://")), Not(HasSubstr(" src="))));
}

TEST_F(Diff, KeepsThePageShortAndTheReportWhole) {
  std::vector<MadeTensor> reference;
  std::vector<MadeTensor> actual;
  for (int i = 0; i < 4000; ++i) {
    const std::string name = i == 0 ? "layers.1.best" : "layers.0.experts." + std::to_string(i);
    reference.push_back(Floats(name, {1}, {1}));
    actual.push_back(Floats(name, {1}, {static_cast<float>(2 + i)}));
  }
  WriteModel("a.gguf", reference);
  WriteModel("b.gguf", actual);
  EXPECT_EQ(Run({"diff", "a.gguf", "b.gguf", "--html", "d.html", "--report", "d.tsv"}).code, 1);
  EXPECT_THAT(
      Contents("d.html"),
      AllOf(HasSubstr("3,001 of 4,000 tensors; failing but not listed: 999<"),
            HasSubstr("layers.1.best"), HasSubstr("experts.3999"), Not(HasSubstr("experts.999"))));
  EXPECT_THAT(Contents("d.tsv"), HasSubstr("experts.999\n"));

  WriteModel("few.gguf", {actual[7]});
  EXPECT_EQ(Run({"diff", "a.gguf", "few.gguf", "--html", "d.html"}).code, 1);
  EXPECT_THAT(Contents("d.html"), AllOf(HasSubstr("1,002 of 4,000"), HasSubstr("experts.7<")));
}

class Scales : public CommandTest {};

TEST_F(Scales, WritesTheDistributionAndSamples) {
  WriteModel("m.gguf", {Blocks("z", {0x3C00, 0x4000, 0}), Blocks("a", {0xBC00, 0x4400})});
  const Finished done = Run({"scales", "m.gguf", "--out", "d.json", "--samples", "s.json"});
  EXPECT_EQ(done.code, 0);
  EXPECT_THAT(done.out, AllOf(HasSubstr("███"), HasSubstr("PASS  it has 5 scales, all finite")));

  json q8 = json::parse(Contents("d.json")).at("m.gguf").at("8");
  EXPECT_EQ(q8["frac_by_exponent_bucket"]["15"], 0.4);
  EXPECT_EQ(q8["histogram_log10"]["counts"][6], 1);
  const json expected = {{"label", "Q8_0"}, {"n_tensors", 2},  {"n_blocks", 5},
                         {"n_zero", 1},     {"n_negative", 1}, {"min", -1},
                         {"p25", 0},        {"p50", 1},        {"max", 4}};
  for (const auto& item : expected.items()) EXPECT_EQ(q8[item.key()], item.value()) << item.key();
  EXPECT_EQ(json::parse(Contents("s.json")), json::parse(R"({"m.gguf": [
      {"tensor": "z", "dtype": 8, "block": 0, "d_bits": "0x3c00"},
      {"tensor": "a", "dtype": 8, "block": 0, "d_bits": "0xbc00"}]})"));
}

TEST_F(Scales, KeepsInputsWithOneFileNameApart) {
  WriteModel("old/m.gguf", {Blocks("w", {0x3C00})});
  WriteModel("new/m.gguf", {Blocks("w", {0x7E00})});
  WriteModel("new/plain.gguf", {Floats("w", {1}, {1})});
  const Finished done =
      Run({"scales", "old/m.gguf", "new/m.gguf", "new/plain.gguf", "--out", "d.json"});
  EXPECT_EQ(done.code, 1);
  EXPECT_THAT(done.out, AllOf(HasSubstr("1 of 1 non-finite"), HasSubstr("It has no scales.")));
  json written = json::parse(Contents("d.json"));
  EXPECT_EQ(written["old/m.gguf"]["8"]["n_nonfinite"], 0);
  EXPECT_EQ(written["new/m.gguf"]["8"]["n_nonfinite"], 1);
  EXPECT_EQ(written["plain.gguf"], json::object());
  EXPECT_THAT(Refusal({"scales", "new/plain.gguf"}), HasSubstr("has no scales"));
}

TEST_F(Scales, CoversScalesThatAreTensors) {
  const std::string header =
      R"({"up.weight": {"dtype": "F8_E4M3", "shape": [4, 1], "data_offsets": [0, 4]},
      "up.weight_scale": {"dtype": "F32", "shape": [4, 1], "data_offsets": [4, 20]}})";
  WriteSafetensors("m.safetensors", header, "8888" + Floats("", {}, {0.02F, 0.5F, 0, NAN}).bytes);
  const Finished done = Run({"scales", "m.safetensors", "--json"});
  EXPECT_EQ(done.code, 1);
  json found = json::parse(done.out)["inputs"][0]["scale_tensors"][0];
  EXPECT_EQ(found["n_nonfinite"], 1);
  EXPECT_EQ(found["max"], 0.5);
  EXPECT_EQ(found["histogram_log10"], json::parse(R"({"lo": -2, "hi": 0,
      "counts": [0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0]})"));
  EXPECT_THAT(Run({"scales", "m.safetensors"}).out, HasSubstr("F32 tensors: the positive scales"));
}

class Check : public CommandTest {
 protected:
  void SetUp() override {
    WriteModel("m.gguf", {Noise("w", {64, 64}, 1), Noise("b", {64}, 2)});
    WriteModel("near.gguf", {Noise("w", {64, 64}, 1, 1.01), Noise("b", {64}, 2)});
    ASSERT_EQ(Run({"lock", "m.gguf", "-o", "m.lock"}).code, 0);
  }
};

TEST_F(Check, SaysWhatHeld) {
  const Finished done = Run({"check", "m.gguf", "--lock", "m.lock"});
  EXPECT_EQ(done.code, 0);
  EXPECT_EQ(done.out, R"(m.gguf (GGUF, 2 tensors, 16 KiB)
PASS  IsIntact: the layout of 1 file is sound, but the values are unverified: GGUF has no checksum
PASS  LooksHealthy: it shows no sign of damage in 2 tensors
PASS  MatchesLock: the digests of 2 tensors match
SKIP  AgreesWithItsConfig: its keys give no block_count, so they describe no model
)");
}

TEST_F(Check, HoldsAModelAgainstItsConfigAndDiffNotesSettings) {
  for (const std::string folder : {"a", "b"}) {
    std::filesystem::copy(DataPath("schemes/awq"), dir_ / folder);
  }
  EXPECT_THAT(Run({"check", "a"}).out, HasSubstr("PASS  AgreesWithItsConfig"));
  json config = json::parse(Contents("a/config.json"));
  config["n_embd"] = 64;
  dir_.Write("a/config.json", config.dump());
  config["n_embd"] = 1000;
  config["quantization_config"]["group_size"] = 8;
  dir_.Write("b/config.json", config.dump());
  const Finished checked = Run({"check", "b"});
  EXPECT_EQ(checked.code, 1);
  EXPECT_THAT(checked.out, HasSubstr("groups of 8"));
  const Finished noted = Run({"diff", "a", "b"});
  EXPECT_EQ(noted.code, 0);
  EXPECT_THAT(noted.out, HasSubstr("width: 1000 (n_embd), but the reference has 64 (n_embd)"));
  dir_.Write("b/config.json", "{");
  const Finished unread = Run({"diff", "a", "b"});
  EXPECT_EQ(unread.code, 0);
  EXPECT_THAT(unread.out, HasSubstr("not compared: b/config.json"));
}

TEST_F(Check, FailsOnEachOfTheThree) {
  dir_.Write("long.gguf", Contents("m.gguf") + std::string(64, 'x'));
  WriteModel("nan.gguf", {Floats("w", {1}, {NAN})});
  const std::pair<Arguments, const char*> cases[] = {
      {{"check", "long.gguf"}, "FAIL  IsIntact"},
      {{"check", "nan.gguf"}, "FAIL  LooksHealthy"},
      {{"check", "near.gguf", "--lock", "m.lock"}, "FAIL  MatchesLock"},
      {{"check", "near.gguf", "--lock", "m.lock", "--relerr", "0.005"}, "FAIL  NearLock"}};
  for (const auto& [arguments, line] : cases) {
    const Finished done = Run(arguments);
    EXPECT_EQ(done.code, 1) << line;
    EXPECT_THAT(done.out, HasSubstr(line));
  }
  EXPECT_EQ(Run({"check", "near.gguf", "--lock", "m.lock", "--relerr", "0.02"}).code, 0);
  EXPECT_EQ(Run({"check", "near.gguf", "--lock", "m.lock", "--except", "w"}).code, 0);
}

TEST_F(Check, TakesALockWithoutSketchesButNoBoundWithIt) {
  ASSERT_EQ(Run({"lock", "m.gguf", "--no-sketches", "-o", "m.lock"}).code, 0);
  EXPECT_THAT(Contents("m.lock"), Not(HasSubstr("sketch")));
  EXPECT_EQ(Run({"check", "m.gguf", "--lock", "m.lock"}).code, 0);
  EXPECT_EQ(Run({"check", "near.gguf", "--lock", "m.lock"}).code, 1);
  EXPECT_THAT(Refusal({"check", "m.gguf", "--lock", "m.lock", "--relerr", "1"}),
              HasSubstr("--no-sketches"));
}

TEST_F(Check, NeverSkipsTheLock) {
  EXPECT_THAT(Refusal({"check", "m.gguf", "--lock", ""}), HasSubstr("--lock is given no value"));
  EXPECT_THAT(Refusal({"check", "m.gguf", "--relerr", "1"}), HasSubstr("--lock"));
  EXPECT_THAT(Refusal({"check", "m.gguf", "--lock", "absent"}),
              AllOf(HasSubstr("ckptest lock"), Not(HasSubstr("Lock::"))));
}

TEST_F(Check, WritesAJunitReportForEveryOutcome) {
  Run({"check", "near.gguf", "--lock", "m.lock", "--junit", "r.xml"});
  EXPECT_THAT(Contents("r.xml"), AllOf(HasSubstr(R"(tests="3" failures="1" errors="0")"),
                                       HasSubstr(R"(<failure message="1 of 2 tensors fails">)")));
  Refusal({"check", "absent.gguf", "--junit", "r.xml"});
  EXPECT_THAT(Contents("r.xml"), AllOf(HasSubstr(R"(tests="1" failures="0" errors="1")"),
                                       HasSubstr(R"(<error message="absent.gguf: )")));
}

class Init : public CommandTest {};

TEST_F(Init, WritesThreeFilesThatMoveWithTheCheckpoint) {
  WriteModel("my \"models\"/a\\b\n1.gguf", {Noise("w", {8, 8}, 1)});
  EXPECT_EQ(Run({"init", "my \"models\"/a\\b\n1.gguf"}).code, 0);
  EXPECT_THAT(FileNames(), ElementsAre("CMakeLists.txt", "checkpoint.lock.json",
                                       "checkpoint_test.cc", "my \"models\""));
  EXPECT_THAT(Contents("checkpoint_test.cc"),
              AllOf(HasSubstr(R"(Path(PROJECT_DIR) / "my \"models\"/a\\b\0121.gguf";)"),
                    Not(HasSubstr("DISABLED_"))));
}

TEST_F(Init, DisablesAndReportsACheckThatFailsToday) {
  WriteModel("m.gguf", {Floats("w", {1}, {NAN})});
  const Finished done = Run({"init", "m.gguf", "-o", "new/project"});
  EXPECT_EQ(done.code, 0);
  EXPECT_THAT(done.out, HasSubstr("does not pass LooksHealthy, so that test is disabled"));
  EXPECT_THAT(Contents("new/project/checkpoint_test.cc"),
              AllOf(HasSubstr("DISABLED_LooksHealthy"), HasSubstr("(Contract, IsIntact)")));
}

TEST_F(Init, OverwritesNothingAndLeavesNoPart) {
  WriteModel("m.gguf", {Noise("w", {64, 64}, 1)});
  EXPECT_THAT(Refusal({"init", "m.gguf"}, {.max_file_bytes = 700}), HasSubstr("cannot be written"));
  EXPECT_THAT(FileNames(), ElementsAre("m.gguf"));
  dir_.Write("checkpoint.lock.json", "mine");
  EXPECT_THAT(Refusal({"init", "m.gguf"}), HasSubstr("checkpoint.lock.json exists"));
  EXPECT_THAT(FileNames(), ElementsAre("checkpoint.lock.json", "m.gguf"));
  EXPECT_EQ(Contents("checkpoint.lock.json"), "mine");
}

}  // namespace
}  // namespace ckptest::test
