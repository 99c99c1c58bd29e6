// The command: its flags, its exit codes, and whatever it writes for programs to read.
#include <ckptest/json.h>
#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "support.h"

namespace {

using Json = nlohmann::json;
using ::testing::ContainsRegex;

// Every member of `expected` is in `actual`, at any depth, since later releases may add keys. In
// `expected`, "<text>" and "<number>" stand for any, and an array gives the first elements.
void ExpectJson(const Json& actual, const Json& expected, const std::string& where) {
  if (expected == "<text>" || expected == "<number>") {
    EXPECT_TRUE(expected == "<text>" ? actual.is_string() : actual.is_number()) << where;
  } else if (expected.is_number_float() && actual.is_number()) {
    EXPECT_NEAR(actual.get<double>(), expected.get<double>(), 1e-4) << where;
  } else if (expected.is_structured() && !expected.empty()) {
    ASSERT_EQ(actual.type(), expected.type()) << where;
    for (const auto& member : expected.items()) {
      const Json::json_pointer step = Json::json_pointer() / member.key();
      ASSERT_TRUE(actual.contains(step)) << where << "/" << member.key() << " is absent";
      ExpectJson(actual.at(step), member.value(), where + "/" + member.key());
    }
  } else {
    EXPECT_EQ(actual, expected) << where;
  }
}

Json ElementNamed(const Json& array, const std::string& name) {
  for (const Json& element : array) {
    if (element.value("name", "") == name) return element;
  }
  return nullptr;
}

class Command : public InScratchFolder {
 protected:
  static Finished Call(const std::string& arguments, const std::string& variables = "") {
    return Shell(variables + " '" CKPTEST_PROGRAM "' " + arguments);
  }
  static int Code(const std::string& arguments) { return Call(arguments).code; }

  // The exit code is the same with and without --json.
  static Json JsonOf(const std::string& arguments, int code = 0) {
    const Finished run = Call(arguments + " --json");
    EXPECT_EQ(run.code, code) << arguments << "\n" << run.out;
    std::filesystem::remove_all("starter");
    EXPECT_EQ(Code(arguments), code) << arguments;
    return Json::parse(run.out);
  }

  static void Expect(const Json& actual, const char* expected) {
    ExpectJson(actual, Json::parse(expected), "");
  }

  // A call of each command that succeeds for `input`, which must have scales.
  static std::vector<std::string> EveryCommandOn(const std::string& input) {
    return {"ls " + input,    "diff " + input + " " + input,     "scales " + input,
            "check " + input, "lock " + input + " -o lock.json", "init " + input + " -o starter"};
  }

  // One tensor in each relation. From [3, 4] to [4, 3], relerr is 0.283, cos 0.96 and max_abs 1.
  static void SavePair() {
    const Tensor t = Vector({3, 4});
    SaveTensors("a.safetensors", {{"same", t}, {"cast", t}, {"moved", t}, {"cut", t}, {"lost", t}});
    SaveTensors("b.safetensors", {{"same", t},
                                  {"cast", t.Cast(DType::kF32)},
                                  {"moved", Vector({4, 3})},
                                  {"cut", Vector({3})},
                                  {"new", t}});
  }
};

TEST_F(Command, GivesHelpAndItsVersion) {
  EXPECT_THAT(Call("--version").out, ContainsRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
  Expect(JsonOf("--version"), R"({"version": "<text>"})");
  for (const std::string command : {"", "ls", "diff", "scales", "lock", "check", "init"}) {
    for (const char* flag : {" -h", " --help"}) {
      Expect(JsonOf(command + flag), R"({"help": "<text>"})");
    }
  }
}

TEST_F(Command, EndsWith2IfItCannotJudge) {
  std::vector<std::string> calls = EveryCommandOn("absent.gguf");
  calls.insert(calls.end(), {"other", "ls", "ls data/llama.gguf --other", "lock data/llama.gguf",
                             "check data/llama.gguf --relerr 0.1", "scales data/llama.safetensors",
                             "lock data/llama.gguf -o /dev/null/lock.json"});
  for (const std::string& call : calls) {
    Expect(JsonOf(call, 2), R"({"outcome": "error", "message": "<text>"})");
  }
}

TEST_F(Command, ChoosesTensorsInEveryCommand) {
  for (const std::string& call : EveryCommandOn("data/llama.gguf")) {
    const Json json =
        JsonOf(call +
               " --hf-layout --strip-prefix other. --strip-prefix model.layers.0."
               " --select 'mlp.*' --select 'lm_head.*' --except '*up*' --except '*down*'");
    const Json& holder = json.contains("inputs") ? json["inputs"].at(0) : json;
    Expect(holder.at(holder.contains("actual") ? "actual" : "checkpoint"), R"({
      "path": "data/llama.gguf", "format": "GGUF", "files": 1, "bytes": 13152, "tensors": 2})");
  }
}

TEST_F(Command, HasLimitsAndThreadsInEveryCommand) {
  for (const std::string& call : EveryCommandOn("data/llama.gguf")) {
    EXPECT_EQ(Code(call + " --max-tensors 16"), 2) << call;
    EXPECT_EQ(Code(call + " --threads 0"), 2) << call;
    EXPECT_EQ(Code(call + " --threads 2 --max-header-bytes 10000 --max-tensors 17 --max-rank 2"
                          " --max-nesting 20 --max-expansion 100"),
              0)
        << call;
  }
  EXPECT_EQ(Code("ls data/expanded.pt"), 0);
  for (const std::string limit : {"--max-header-bytes 10", "--max-tensors 1", "--max-rank 1",
                                  "--max-nesting 1", "--max-expansion 2"}) {
    EXPECT_EQ(Code("ls data/expanded.pt " + limit), 2) << limit;
  }
  EXPECT_EQ(Call("ls --stats data/llama.gguf", "CKPTEST_THREADS=many").code, 2);
  EXPECT_EQ(Call("--threads 1 ls --stats data/llama.gguf", "CKPTEST_THREADS=many").code, 0);
  EXPECT_TRUE(Json::accept(Call("--json ls data/llama.gguf").out));
}

TEST_F(Command, UsesColourOnlyOnATerminalThatWantsIt) {
  const auto on_terminal = [](const std::string& variables) {
    const int master = posix_openpt(O_RDWR | O_NOCTTY);
    EXPECT_TRUE(master >= 0 && grantpt(master) == 0 && unlockpt(master) == 0);
    EXPECT_EQ(Call(std::string("check data/llama.gguf >") + ptsname(master), variables).code, 0);
    std::string text;
    for (char c = 0; read(master, &c, 1) == 1;) text += c;
    close(master);
    return text;
  };
  const auto is_plain = AllOf(Not(IsEmpty()), Not(HasSubstr("\x1b[")));
  EXPECT_THAT(on_terminal("NO_COLOR= TERM=xterm"), HasSubstr("\x1b["));
  EXPECT_THAT(on_terminal("NO_COLOR=1 TERM=xterm"), is_plain);
  EXPECT_THAT(on_terminal("NO_COLOR= TERM=dumb"), is_plain);
  EXPECT_THAT(Call("check data/llama.gguf", "NO_COLOR= TERM=xterm").out, is_plain);
}

TEST_F(Command, Lists) {
  SaveTensors("w.safetensors", {{"a", Vector({3, 0, 0, -4, NAN})}, {"b", Vector({NAN})}});
  Expect(JsonOf("ls w.safetensors --stats"), R"({
    "checkpoint": {"format": "safetensors"}, "flaws": [], "metadata": {},
    "tensors": [
      {"name": "a", "dtype": "F64", "shape": [5], "bytes": 40,
       "stats": {"count": 5, "nonfinite": 1, "zeros": 2, "min": -4, "max": 3, "max_abs": 4,
                 "l2_norm": 5}},
      {"stats": {"min": "NaN"}}]})");
  Expect(JsonOf("ls data/llama.gguf"), R"({"metadata": {"llama.block_count": 1}})");
  Expect(JsonOf("ls data/state_dict.pt"), R"({"checkpoint": {"format": "torch.save"}})");
  Expect(JsonOf("ls data/unsupported.npz"), R"({"checkpoint": {"format": "npz"},
    "tensors": [{"name": "objects", "dtype": "UNKNOWN", "unsupported": "<text>"}]})");
  SaveFlawedShards();
  Expect(JsonOf("ls sharded"), R"({"flaws": ["<text>"]})");
}

TEST_F(Command, FoldsLayersUnlessToldNotTo) {
  std::map<std::string, Tensor> layers;
  for (int i = 0; i < 9; ++i) layers["layers." + std::to_string(i) + ".w"] = Vector({1});
  SaveTensors("w.safetensors", layers);
  EXPECT_THAT(Call("ls w.safetensors").out, Not(HasSubstr("layers.4.w")));
  EXPECT_THAT(Call("ls w.safetensors --no-fold").out, HasSubstr("layers.4.w"));
}

TEST_F(Command, Diffs) {
  SavePair();
  const Json json = JsonOf("diff a.safetensors b.safetensors", 1);
  Expect(json, R"({
    "outcome": "violated", "message": "<text>",
    "reference": {"path": "a.safetensors"}, "actual": {"path": "b.safetensors"},
    "counts": {"identical": 1, "cast-only": 1, "changed": 1, "misshapen": 1, "missing": 1,
               "unexpected": 1},
    "overall": {"relerr": 0.1633, "cos": 0.9867, "max_abs": 1}})");
  const Json& tensors = json.at("tensors");
  Expect(ElementNamed(tensors, "moved"), R"({
    "relation": "changed", "passes": false, "relerr": 0.2828, "cos": 0.96, "max_abs": 1,
    "reference": {"dtype": "F64", "shape": [2]}, "actual": {"dtype": "F64", "shape": [2]},
    "difference": "<text>"})");
  Expect(ElementNamed(tensors, "same"), R"({"relation": "identical", "passes": true})");
  Expect(ElementNamed(tensors, "cast"), R"({"relation": "cast-only", "actual": {"dtype": "F32"}})");
  Expect(ElementNamed(tensors, "cut"), R"({"relation": "misshapen", "actual": {"shape": [1]}})");
  Expect(ElementNamed(tensors, "lost"), R"({"relation": "missing", "passes": false})");
  Expect(ElementNamed(tensors, "new"), R"({"relation": "unexpected", "passes": false})");
  Expect(JsonOf("diff a.safetensors b.safetensors --select cut", 1), R"({"overall": null})");
}

TEST_F(Command, DiffsWithinBounds) {
  SavePair();
  const std::string diff = "diff a.safetensors b.safetensors --select moved ";
  Expect(JsonOf(diff + "--relerr 0.29 --cos 0.95 --max-abs 1"), R"({"outcome": "holds"})");
  for (const char* bound : {"", "--relerr 0.28", "--cos=0.97", "--max-abs 0.99"}) {
    EXPECT_EQ(Code(diff + bound), 1) << bound;
  }
}

TEST_F(Command, DiffGivesCausesAndNonFiniteFigures) {
  const Tensor w = LlamaSource().at("model.layers.0.mlp.up_proj.weight").Cast(DType::kF32);
  SaveTensors("a.safetensors", {{"w", w}, {"x", Vector({1})}});
  SaveTensors("b.safetensors", {{"w", w.Transposed()}, {"x", Vector({NAN})}});
  const Json tensors = JsonOf("diff a.safetensors b.safetensors", 1).at("tensors");
  Expect(ElementNamed(tensors, "w"), R"({"cause": "<text>"})");
  Expect(ElementNamed(tensors, "x"), R"({"relerr": "Infinity", "cos": "NaN"})");
}

TEST_F(Command, DiffWritesItsReports) {
  SavePair();
  EXPECT_EQ(Code("diff a.safetensors b.safetensors --report diff.tsv --html diff.html"), 1);
  EXPECT_THAT(ReadText("diff.html"), AllOf(HasSubstr("<html"), HasSubstr("moved")));

  std::map<std::string, std::vector<std::string>> rows;
  std::istringstream lines(ReadText("diff.tsv"));
  for (std::string line; std::getline(lines, line);) {
    std::vector<std::string> cells(8);
    std::istringstream in(line);
    for (std::string& cell : cells) std::getline(in, cell, '\t');
    rows[cells.back()] = cells;
  }
  const auto near = [](double value) {
    return ::testing::ResultOf([](const std::string& cell) { return std::stod(cell); },
                               DoubleNear(value, 0.01));
  };
  EXPECT_THAT(rows["key"], ElementsAre("classification", "relerr_percent", "cosine", "max_abs",
                                       "base_dtype", "target_dtype", "shape", "key"));
  EXPECT_THAT(rows["moved"],
              ElementsAre("CHANGED", near(28.28), near(0.96), near(1), "F64", "F64", "(2,)", _));
  EXPECT_THAT(rows["same"], ElementsAre("IDENTICAL", near(0), near(1), near(0), _, _, _, _));
  EXPECT_THAT(rows["cast"], ElementsAre("CAST_EQ", _, _, _, "F64", "F32", _, _));
  EXPECT_THAT(rows["cut"], ElementsAre("SHAPE", "", "", "", _, _, "(2,) -> (1,)", _));
  EXPECT_THAT(rows["lost"], ElementsAre("MISSING", "", "", "", "F64", _, _, _));
  EXPECT_THAT(rows["new"], ElementsAre("UNEXPECTED", "", "", "", _, "F64", _, _));
}

TEST_F(Command, SurveysTheScalesOfBlocks) {
  const Json json =
      JsonOf("scales data/quantised.gguf data/llama.safetensors --out all.json --samples few.json");
  Expect(json, R"({"outcome": "holds", "inputs": [
    {"checkpoint": {"path": "data/quantised.gguf"}, "outcome": "holds", "message": "<text>",
     "scale_tensors": []},
    {"outcome": null, "block_types": {}}]})");
  const char* by_ggml_id = R"({"12": {
    "label": "Q4_K", "n_tensors": 1, "n_blocks": 2, "n_nonfinite": 0, "n_zero": 0, "n_negative": 1,
    "min": -0.9146, "p1": -0.8964, "p5": -0.8239, "p25": -0.4612, "p50": -0.0078, "p75": 0.4456,
    "p95": 0.8083, "p99": 0.8808, "max": 0.8989,
    "histogram_log10": {"lo": -1, "hi": 0, "counts": [0]},
    "frac_by_exponent_bucket": {"0": 0, "14": 1, "31": 0},
    "min_word": {"n_nonfinite": 0, "min": -0.626, "p50": -0.1464, "max": 0.3333}}})";
  Expect(json.at("inputs").at(0).at("block_types"), by_ggml_id);
  Expect(ReadJson("all.json").at("quantised.gguf"), by_ggml_id);
  Expect(ReadJson("few.json"), R"({"quantised.gguf": [
    {"tensor": "Q4_0", "dtype": 2, "block": 0, "d_bits": "0xb519"}]})");
}

TEST_F(Command, SurveysScalesThatAreTensors) {
  const auto save = [](float scale) {
    SaveTensors("fp8.safetensors", {{"fc.weight", Tensor({1, 2}, {1, 1}).Cast(DType::kF8_E4M3)},
                                    {"fc.weight_scale", Tensor::From({1}, std::vector{scale})}});
  };
  save(0.5);
  Expect(JsonOf("scales fp8.safetensors"), R"({"inputs": [{"scale_tensors": [
    {"label": "F32", "n_tensors": 1, "n_blocks": 1, "n_nonfinite": 0, "n_zero": 0, "n_negative": 0,
     "min": 0.5, "max": 0.5, "histogram_log10": {"lo": "<number>", "hi": "<number>"}}]}]})");
  save(NAN);
  Expect(JsonOf("scales fp8.safetensors", 1),
         R"({"outcome": "violated", "inputs": [{"outcome": "violated"}]})");
}

TEST_F(Command, Locks) {
  Expect(JsonOf("lock data/llama.gguf -o a.json"),
         R"({"checkpoint": {"tensors": 17}, "written": ["a.json"]})");
  EXPECT_EQ(Code("lock data/llama.gguf --out b.json"), 0);
  EXPECT_THAT(LlamaGguf(), MatchesLock(Lock::Open("b.json")));
}

TEST_F(Command, Checks) {
  const Json json = JsonOf("check data/llama.safetensors --lock data/llama.lock.json");
  Expect(json, R"({"outcome": "holds", "checkpoint": {"tensors": 16}})");
  for (const char* name : {"IsIntact", "LooksHealthy", "MatchesLock"}) {
    Expect(ElementNamed(json.at("checks"), name), R"({"outcome": "holds", "message": "<text>"})");
  }
  const std::string quantised = "check data/llama.gguf --hf-layout --lock data/llama.lock.json";
  Expect(ElementNamed(JsonOf(quantised, 1).at("checks"), "MatchesLock"),
         R"({"outcome": "violated"})");
  Expect(ElementNamed(JsonOf(quantised + " --relerr 0.007").at("checks"), "NearLock"),
         R"({"outcome": "holds"})");
  Expect(JsonOf(quantised + " --relerr 0.005", 1), R"({"outcome": "violated"})");
}

TEST_F(Command, CheckWritesJUnit) {
  const auto has = [](const std::string& element, const std::string& attribute) {
    return ContainsRegex("<" + element + "( [^>]*)? " + attribute);
  };
  EXPECT_EQ(Code("check data/llama.gguf --hf-layout --lock data/llama.lock.json --junit r.xml"), 1);
  const std::string xml = ReadText("r.xml");
  for (const char* element : {"testsuites", "testsuite"}) {
    EXPECT_THAT(xml, AllOf(has(element, "tests=\"[3-9]\""), has(element, "failures=\"1\""),
                           has(element, "errors=\"0\""), has(element, "time=\"[0-9.]+\"")));
  }
  EXPECT_THAT(
      xml,
      AllOf(has("testsuites", "name=\"ckptest\""), has("testsuite", "name=\"data/llama.gguf\""),
            has("testcase", "classname=\"data/llama.gguf\""),
            has("testcase", "name=\"MatchesLock\""), has("testcase", "time=\"[0-9.]+\""),
            has("failure", "message=\"[^\"]"), HasSubstr("<system-out>")));

  EXPECT_EQ(Code("check absent.gguf --junit r.xml"), 2);
  EXPECT_THAT(ReadText("r.xml"),
              AllOf(has("testsuite", "errors=\"1\""), has("testcase", "name=\"Open\""),
                    has("error", "message=\"[^\"]")));
}

TEST_F(Command, WritesAStarterProject) {
  const Json json = JsonOf("init data/llama.gguf --out starter");
  EXPECT_THAT(json.at("written").get<std::vector<std::string>>(),
              IsSupersetOf({"starter/CMakeLists.txt", "starter/checkpoint_test.cc",
                            "starter/checkpoint.lock.json"}));
  Expect(ElementNamed(json.at("checks"), "IsIntact"), R"({"outcome": "holds"})");
  EXPECT_THAT(LlamaGguf(), MatchesLock(Lock::Open("starter/checkpoint.lock.json")));
  EXPECT_EQ(Code("init data/llama.gguf -o starter"), 2);
  EXPECT_EQ(Code("init data/llama.gguf"), 0);
  EXPECT_THAT(ReadText("CMakeLists.txt"), HasSubstr("ckptest"));
}

}  // namespace
