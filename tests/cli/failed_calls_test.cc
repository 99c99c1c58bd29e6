// What a call leaves behind when it fails, is killed or runs out of memory.
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "command_fixture.h"
#include "support/memory_limit.h"

namespace ckptest::test {
namespace {

using ::testing::HasSubstr;

class FailedCalls : public CommandTest {
 protected:
  FailedCalls() {
    WriteModel("m.gguf", {Noise("w", {8, 8}, 1)});
    Run({"check", "m.gguf", "--junit", "r.xml"});
    green_ = Contents("r.xml");
  }

  std::string green_;
};

TEST_F(FailedCalls, TurnAnEarlierReportRed) {
  ASSERT_THAT(green_, HasSubstr(R"(failures="0" errors="0")"));
  for (const Arguments& arguments :
       {Arguments{"check", "m.gguf", "--junit", "r.xml", "--no-such-flag"},
        Arguments{"check", "--threads", "0", "m.gguf", "--junit=r.xml"},
        Arguments{"check", "--junit", "r.xml"}, Arguments{"chek", "m.gguf", "--junit", "r.xml"},
        Arguments{"check", "m.gguf", "--junit", "s.xml", "--junit", "r.xml"},
        Arguments{"check", "m.gguf", "--lock", "", "--junit", "r.xml"},
        Arguments{"check", "m.gguf", "--lock", "absent", "--junit", "r.xml"},
        Arguments{"check", "m.gguf", "--lock", "r.xml", "--junit", "r.xml"},
        Arguments{"check", "m.gguf", "--select", "x", "--junit", "r.xml"}}) {
    dir_.Write("r.xml", green_);
    Refusal(arguments);
    EXPECT_THAT(Contents("r.xml"), HasSubstr(R"(errors="1")"))
        << ::testing::PrintToString(arguments);
  }
}

TEST_F(FailedCalls, ReplaceAnyonesReportAndNothingElse) {
  dir_.Write("r.xml", "\xEF\xBB\xBF<?xml version=\"1.0\"?>\r\n<!-- a > b -->\r\n<testsuite/>");
  Refusal({"check", "absent", "--junit", "r.xml"});
  EXPECT_THAT(Contents("r.xml"), HasSubstr(R"(errors="1")"));
  for (const char* other : {"<?xml version=\"1.0\"?><net><testsuite/></net>", "notes", ""}) {
    dir_.Write("other", other);
    Refusal({"check", "absent", "--junit", "other"});
    Refusal({"check", "--junit", "other"});
    EXPECT_EQ(Contents("other"), other);
  }
  dir_.Write("r.xml", green_);
  EXPECT_EQ(Run({"check", "--junit", "r.xml", "--help"}).code, 0);
  EXPECT_EQ(Contents("r.xml"), green_);
}

TEST_F(FailedCalls, EmptyAReportThatTheyCannotReplace) {
  Refusal({"check", "m.gguf", "--junit", "r.xml"}, {.max_file_bytes = 100});
  EXPECT_EQ(Contents("r.xml"), "");
}

TEST_F(FailedCalls, ThatAreKilledLeaveARedReport) {
  constexpr std::uintmax_t kBytes = std::uintmax_t{1} << 38;  // A hole, which takes no space.
  WriteSafetensors("big",
                   R"({"w":{"dtype":"F32","shape":[)" + std::to_string(kBytes / 4) +
                       R"(],"data_offsets":[0,)" + std::to_string(kBytes) + "]}}",
                   "");
  resize_file(dir_ / "big", file_size(dir_ / "big") + kBytes);
  const PseudoTerminal terminal;
  RunningCommand command(dir_.path(), {"check", "big", "--junit", "r.xml"},
                         {.err = terminal.descriptor()});
  terminal.ReadUntil("B/s");
  EXPECT_EQ(command.Interrupt().code, -SIGINT);
  EXPECT_THAT(Contents("r.xml"), HasSubstr("<error message=\"ckptest did not finish"));
}

TEST_F(FailedCalls, ThatRunOutOfMemoryNameTheFile) {
  if (!kCanLimitMemory) GTEST_SKIP() << "a sanitizer needs all of the address space";
  constexpr std::int64_t kLimit = 96 << 20;
  WriteSafetensors("big", R"({"__metadata__":{"a":")" + std::string(60 << 20, 'x') + "\"}}", "");
  for (const Arguments& arguments :
       {Arguments{"ls", "big"}, Arguments{"diff", "m.gguf", "big"}, Arguments{"scales", "big"},
        Arguments{"lock", "big", "-o", "l"}, Arguments{"init", "big"},
        Arguments{"check", "m.gguf", "--lock", "big", "--junit", "r.xml"}}) {
    EXPECT_THAT(Refusal(arguments, {.max_memory_bytes = kLimit}),
                HasSubstr("ckptest: big: there is not enough memory"))
        << arguments[0];
  }
  EXPECT_THAT(Contents("r.xml"), HasSubstr(R"(errors="1")"));
  const Finished done = Run({"ls", "big", "--json"}, {.max_memory_bytes = kLimit});
  EXPECT_EQ(nlohmann::json::parse(done.out).at("outcome"), "error");
}

}  // namespace
}  // namespace ckptest::test
