// What all subcommands have in common.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "command_fixture.h"

namespace ckptest::test {
namespace {

using nlohmann::json;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class Habits : public CommandTest {
 protected:
  Habits() {
    WriteModel("a.gguf", {Noise("w", {8, 8}, 1), Blocks("q", {0x3C00})});
    WriteModel("b.gguf", {Noise("w", {8, 8}, 2), Blocks("q", {0x3C00})});
  }

  std::string ShownOnATerminal() const {
    const PseudoTerminal terminal;
    Run({"check", "a.gguf"}, {.out = terminal.descriptor()});
    return terminal.ReadUntil("damage");
  }
};

TEST_F(Habits, HelpShowsExamples) {
  EXPECT_THAT(Run({"--help"}).out, HasSubstr("Examples:"));
  for (const std::string command : {"ls", "diff", "scales", "lock", "check", "init"}) {
    const Finished done = Run({command, "--help"});
    EXPECT_EQ(done.code, 0);
    EXPECT_THAT(done.out, HasSubstr("Examples:\n  ckptest " + command));
  }
  EXPECT_THAT(Run({"--version"}).out,
              ::testing::MatchesRegex("ckptest [0-9]+\\.[0-9]+\\.[0-9]+\n"));
}

TEST_F(Habits, AWrongCallSaysWhatIsWrong) {
  EXPECT_THAT(Refusal({}), HasSubstr("The commands are ls, diff, scales, lock, check, init."));
  EXPECT_THAT(Refusal({"list"}), HasSubstr("there is no command \"list\""));
  EXPECT_EQ(Refusal({"diff", "--relerror"}),
            "ckptest: there is no flag \"--relerror\"\nSee `ckptest diff --help`.\n");
  EXPECT_THAT(Refusal({"ls", "a.gguf", "b.gguf"}), HasSubstr("one argument too many"));
  EXPECT_THAT(Refusal({"ls", "a.gguf", "--threads", "0"}), HasSubstr("from 1 to"));
  EXPECT_THAT(Refusal({"ls", "a.gguf", "--max-rank", "1"}), HasSubstr("raise --max-rank"));
  EXPECT_THAT(Refusal({"ls", "a.gguf", "--max-tensors", "1"}), HasSubstr("raise --max-tensors"));
}

TEST_F(Habits, ThreadsOverrideTheEnvironment) {
  const ScopedEnv threads("CKPTEST_THREADS", "many");
  EXPECT_THAT(Refusal({"diff", "a.gguf", "a.gguf"}), HasSubstr("CKPTEST_THREADS"));
  EXPECT_EQ(Run({"diff", "a.gguf", "a.gguf", "--threads", "3"}).code, 0);
  EXPECT_EQ(Run({"--threads", "3", "diff", "a.gguf", "a.gguf"}).code, 0);
}

TEST_F(Habits, JsonIsOneValueWhateverHappens) {
  const std::pair<Arguments, int> calls[] = {
      {{"ls", "a.gguf"}, 0},     {{"diff", "a.gguf", "b.gguf"}, 1},
      {{"scales", "a.gguf"}, 0}, {{"lock", "a.gguf", "-o", "l"}, 0},
      {{"check", "a.gguf"}, 0},  {{"init", "a.gguf"}, 0},
      {{"--version"}, 0},        {{"ls", "--help"}, 0},
      {{"init", "a.gguf"}, 2},   {{"ls", "absent\xFF"}, 2},
      {{"diff", "--no\xFF"}, 2}, {{}, 2}};
  for (auto [arguments, code] : calls) {
    arguments.emplace_back("--json");
    const Finished done = Run(arguments);
    EXPECT_EQ(done.code, code) << arguments[0];
    ASSERT_TRUE(json::accept(done.out)) << done.out;
    EXPECT_EQ(json::parse(done.out).value("outcome", "") == "error", code == 2) << done.out;
  }
  EXPECT_TRUE(json::accept(Run({"--json", "ls", "a.gguf"}).out));
}

TEST_F(Habits, ColourIsForTerminalsThatWantIt) {
  const ScopedEnv term("TERM", "xterm");
  const ScopedEnv colour("NO_COLOR", "");
  EXPECT_THAT(ShownOnATerminal(), HasSubstr("\x1b[32mPASS"));
  EXPECT_THAT(Run({"check", "a.gguf"}).out, Not(HasSubstr("\x1b")));
  const ScopedEnv no_colour("NO_COLOR", "1");
  EXPECT_THAT(ShownOnATerminal(), AllOf(HasSubstr("PASS"), Not(HasSubstr("\x1b"))));
}

TEST_F(Habits, LongWorkShowsProgressOnATerminalOnlyAndCtrlCLeavesNothing) {
  constexpr std::uintmax_t kBytes = std::uintmax_t{1} << 38;  // A hole, which takes no space.
  const std::string size = std::to_string(kBytes);
  WriteSafetensors(
      "big", R"({"w":{"dtype":"U8","shape":[)" + size + R"(],"data_offsets":[0,)" + size + "]}}",
      "");
  resize_file(dir_ / "big", file_size(dir_ / "big") + kBytes);
  dir_.Write("old.lock", "old");

  const PseudoTerminal terminal;
  RunningCommand logged(dir_.path(), {"lock", "big", "-o", "old.lock"});
  RunningCommand watched(dir_.path(), {"lock", "big", "-o", "new.lock"},
                         {.err = terminal.descriptor()});
  EXPECT_THAT(terminal.ReadUntil(" left"), AllOf(HasSubstr("\rlocking ["), HasSubstr("B/s  ")));
  for (RunningCommand* command : {&watched, &logged}) {
    const Finished done = command->Interrupt();
    EXPECT_EQ(done.code, -SIGINT);
    EXPECT_EQ(done.out + done.err, "");
  }
  EXPECT_THAT(FileNames(), ElementsAre("a.gguf", "b.gguf", "big", "old.lock"));
  EXPECT_EQ(Contents("old.lock"), "old");
}

TEST_F(Habits, AnOutputNeverReplacesAnInput) {
  const std::string before = Contents("a.gguf");
  std::filesystem::create_symlink("a.gguf", dir_ / "soft");
  std::filesystem::create_hard_link(dir_ / "a.gguf", dir_ / "hard");
  std::filesystem::create_directory_symlink(".", dir_ / "here");
  for (const char* output : {"a.gguf", "./a.gguf", "soft", "hard", "here/a.gguf"}) {
    for (Arguments arguments :
         {Arguments{"diff", "a.gguf", "b.gguf", "--report"},
          Arguments{"diff", "b.gguf", "soft", "--html"},
          Arguments{"scales", "b.gguf", "a.gguf", "--out"},
          Arguments{"scales", "a.gguf", "--samples"}, Arguments{"lock", "a.gguf", "-o"},
          Arguments{"check", "a.gguf", "--junit"}}) {
      arguments.emplace_back(output);
      EXPECT_THAT(Refusal(arguments), HasSubstr("would replace the input"));
    }
  }
  EXPECT_THAT(Refusal({"scales", "--out", "a.gguf", "b.gguf"}), HasSubstr("replace a checkpoint"));
  EXPECT_EQ(Contents("a.gguf"), before);

  Run({"lock", "a.gguf", "-o", "a.lock"});
  EXPECT_THAT(Refusal({"check", "a.gguf", "--lock", "a.lock", "--junit", "a.lock"}),
              HasSubstr("would replace the input"));
}

TEST_F(Habits, AnOutputNeverReplacesAPartOfAnInput) {
  for (const char* source : {"safetensors/sharded", "gguf/split", "dcp/four_ranks"}) {
    const Path model = dir_ / Path(source).filename();
    std::filesystem::copy(DataPath(source), model);
    for (const Path& part : std::filesystem::directory_iterator(model)) {
      EXPECT_THAT(Refusal({"lock", model, "-o", part}), HasSubstr("would replace the input"));
    }
    EXPECT_EQ(Run({"lock", model, "-o", model / "model.lock.json"}).code, 0);
  }
  const Path cut = dir_.Write("sharded/model-00002-of-00003.safetensors", "cut");
  Refusal({"check", "sharded", "--junit", cut});
  EXPECT_EQ(ReadFile(cut), "cut");
}

TEST_F(Habits, OutputsAreRefusedBeforeAnyIsWritten) {
  std::filesystem::create_directory_symlink(".", dir_ / "here");
  const auto refusal = [&](const char* html) {
    return Refusal({"diff", "a.gguf", "b.gguf", "--report", "r", "--html", html});
  };
  EXPECT_EQ(refusal("here/r"), "ckptest: --html here/r is the file of --report too\n");
  EXPECT_THAT(refusal("absent/d.html"), HasSubstr("is in a folder that does not exist"));
  EXPECT_THAT(refusal("here"), HasSubstr("is a directory"));
  EXPECT_THAT(FileNames(), ElementsAre("a.gguf", "b.gguf", "here"));
}

TEST_F(Habits, AFullDiskIsAnErrorAndKeepsTheOldFile) {
  dir_.Write("d.html", "old");
  EXPECT_THAT(Refusal({"diff", "a.gguf", "a.gguf", "--html", "d.html"}, {.max_file_bytes = 500}),
              HasSubstr("d.html: cannot be written"));
  EXPECT_THAT(FileNames(), ElementsAre("a.gguf", "b.gguf", "d.html"));
  EXPECT_EQ(Contents("d.html"), "old");

  const Finished cut = Run({"diff", "a.gguf", "a.gguf"}, {.max_file_bytes = 100});
  EXPECT_EQ(cut.code, 2);
  EXPECT_THAT(cut.err, HasSubstr("standard output cannot be written"));
}

TEST_F(Habits, AClosedPipeKeepsTheVerdict) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  close(ends[0]);
  EXPECT_EQ(Run({"diff", "a.gguf", "a.gguf"}, {.out = ends[1]}).code, 0);
  const Finished done = Run({"diff", "a.gguf", "b.gguf"}, {.out = ends[1]});
  EXPECT_EQ(done.code, 1);
  EXPECT_EQ(done.err, "");
  close(ends[1]);
}

class HostileNames : public CommandTest {
 protected:
  HostileNames() {
    std::vector<MadeTensor> sound;
    std::vector<MadeTensor> broken;
    for (const std::string& name : names_) {
      sound.push_back(Blocks(name, {0x3C00}));
      broken.push_back(Blocks(name, {0x7E00}));
    }
    WriteModel("a.gguf", sound);
    WriteModel(broken_, broken);
  }

  static void ExpectOnlyText(const std::string& output, const std::string& allowed = "") {
    for (const std::string raw :
         {"\t", "\x1b", "\xFF", "\r", "\x01", "\xE2\x80\xAE", "new\nline"}) {
      if (raw == allowed) continue;
      EXPECT_THAT(output, Not(HasSubstr(raw)));
    }
  }

  const std::string broken_ = "<b>\x1b[2J\xFF\".gguf";
  const std::vector<std::string> names_ = {"a\tb",
                                           "a\\tb",
                                           "new\nline\r\x01",
                                           "\x1b[31mred",
                                           "=SUM(A1)",
                                           "\"quoted",
                                           "bad\xFF",
                                           "\xE2\x80\xAEz",
                                           "]]>&amp;",
                                           "<script>.0.\"><b>",
                                           "<script>.1.</script>"};
};

TEST_F(HostileNames, StayTextInTheTerminal) {
  for (const Arguments& arguments :
       {Arguments{"ls", broken_, "--stats"}, Arguments{"ls", broken_, "--no-fold"},
        Arguments{"diff", "a.gguf", broken_}, Arguments{"check", broken_},
        Arguments{"scales", broken_}, Arguments{"init", broken_},
        Arguments{"ls", broken_, "--select", "\x1b[31mre"}}) {
    const Finished done = Run(arguments);
    EXPECT_THAT(done.out + done.err, HasSubstr("\\x1b[31mred")) << arguments[0];
    ExpectOnlyText(done.out + done.err);
  }
}

TEST_F(HostileNames, StayOneCellInTheReport) {
  Run({"diff", "a.gguf", broken_, "--report", "r.tsv"});
  const std::string tsv = Contents("r.tsv");
  ExpectOnlyText(tsv, "\t");
  EXPECT_EQ(std::count(tsv.begin(), tsv.end(), '\n'), std::ssize(names_) + 1);
  EXPECT_EQ(std::count(tsv.begin(), tsv.end(), '\t'), 7 * (std::ssize(names_) + 1));
  EXPECT_THAT(tsv,
              AllOf(HasSubstr("\t'=SUM(A1)\n"), HasSubstr("\t'\"quoted\n"), HasSubstr("\ta\\tb\n"),
                    HasSubstr("\ta\\\\tb\n"), HasSubstr("CHANGED\tinf\tnan\tinf\t")));
}

TEST_F(HostileNames, StayTextInMarkup) {
  Run({"diff", "a.gguf", broken_, "--html", "d.html"});
  Run({"check", broken_, "--junit", "r.xml"});
  std::string html = Contents("d.html");
  html.erase(html.rfind("<script>"));
  for (const std::string& markup : {html, Contents("r.xml")}) {
    ExpectOnlyText(markup);
    EXPECT_THAT(markup,
                AllOf(Not(HasSubstr("script>")), Not(HasSubstr("<b>\\")), Not(HasSubstr("]]>")),
                      HasSubstr("&lt;script&gt;.0.&quot;&gt;&lt;b&gt;"), HasSubstr("&amp;amp;")));
  }
}

TEST_F(HostileNames, SurviveJsonAsDoNonFiniteFigures) {
  const std::string text = Run({"diff", "a.gguf", broken_, "--json"}).out;
  ExpectOnlyText(text);
  const json diff = json::parse(text);
  std::vector<std::string> names;
  for (const json& tensor : diff.at("tensors")) {
    names.push_back(tensor.at("name") == "bad\\xff" ? "bad\xFF"
                                                    : tensor.at("name").get<std::string>());
    EXPECT_EQ(tensor.at("relerr"), "Infinity");
    EXPECT_EQ(tensor.at("cos"), "NaN");
  }
  EXPECT_THAT(names, ::testing::UnorderedElementsAreArray(names_));

  EXPECT_TRUE(json::accept(Run({"ls", broken_, "--stats", "--json"}).out));
  EXPECT_TRUE(json::accept(Run({"check", broken_, "--json"}).out));
  EXPECT_TRUE(json::accept(Run({"scales", broken_, "--json", "--out", "d", "--samples", "s"}).out));
  EXPECT_TRUE(json::accept(Contents("d")));
  EXPECT_TRUE(json::accept(Contents("s")));
}

}  // namespace
}  // namespace ckptest::test
