#include "cli/starter.h"

#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

// Any bytes at all. An octal escape, unlike a hexadecimal one, ends after three digits.
std::string CppLiteral(std::string_view text) {
  std::string literal = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x20 || code >= 0x7F) {
      literal += Cat('\\', code >> 6, code >> 3 & 7, code & 7);
      continue;
    }
    const bool would_start_trigraph = letter == '?' && literal.back() == '?';
    if (letter == '"' || letter == '\\' || would_start_trigraph) literal += '\\';
    literal += letter;
  }
  return literal + '"';
}

std::string CppViewCall(std::string_view view, const std::vector<std::string>& arguments) {
  if (arguments.empty()) return "";
  std::vector<std::string> literals;
  for (const std::string& argument : arguments) literals.push_back(CppLiteral(argument));
  return Cat('.', view, "({", Join(literals, ", "), "})");
}

// The C++ that opens the checkpoint as the flags did.
std::string CppOpenCall(const Settings& settings) {
  std::vector<std::string> changed;
  for (const OpenLimit& limit : kOpenLimits) {
    const std::int64_t value = settings.limits.*limit.field;
    if (value != OpenOptions().*limit.field) changed.push_back(Cat('.', limit.name, " = ", value));
  }
  const Selection& selection = settings.selection;
  std::string open =
      Cat("Open(kCheckpoint", changed.empty() ? "" : Cat(", {", Join(changed, ", "), '}'), ')');
  if (selection.dequantize) open = Cat("Dequantized(", open, ')');
  return Cat(selection.hf_layout ? Cat("InHuggingFaceLayout(", open, ')') : open,
             CppViewCall("StripPrefixes", selection.strip_prefixes),
             CppViewCall("Select", selection.select), CppViewCall("Except", selection.except));
}

std::string CppTestOf(const CheckResult& check) {
  const bool holds = check.outcome == Outcome::kHolds;
  const char* excuse =
      "// The checkpoint did not pass this when the project was made; `ckptest check` says why.\n"
      "// Repair it, or leave out with Except() what is odd on purpose. Then remove DISABLED_.\n";
  return Cat(holds ? "" : excuse, "TEST_F(Contract, ", holds ? "" : "DISABLED_", check.name,
             ") { EXPECT_THAT(Model(), ", check.name, "()); }\n\n");
}

}  // namespace

std::string StarterBuildText() {
  return Cat(R"(cmake_minimum_required(VERSION 3.22)
project(checkpoint_contract LANGUAGES C CXX)

# If ckptest is not found, configure with -DCMAKE_PREFIX_PATH=<where it is installed>.
if(NOT TARGET ckptest::ckptest)
  find_package(ckptest REQUIRED)
endif()

add_executable(checkpoint_test )",
             kStarterTestFile, R"()
target_link_libraries(checkpoint_test PRIVATE ckptest::ckptest GTest::gmock_main)
target_compile_definitions(checkpoint_test PRIVATE PROJECT_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

enable_testing()
ckptest_discover_tests(checkpoint_test)
)");
}

std::string StarterTestText(const Path& checkpoint, const Settings& settings,
                            const std::vector<CheckResult>& checks) {
  std::string tests;
  for (const CheckResult& check : checks) tests += CppTestOf(check);
  const std::string literal = CppLiteral(checkpoint.native());
  return Cat(
      R"(// What the checkpoint must be. When it changes on purpose, make the lock again, of the same
// tensors that Model() has:
//
//   ckptest lock CHECKPOINT -o )",
      kStarterLockFile, R"(
#include <ckptest/ckptest.h>

namespace {

using namespace ckptest;

const Path kCheckpoint = )",
      checkpoint.is_absolute() ? "" : "Path(PROJECT_DIR) / ", literal, R"(;
const Path kLock = Path(PROJECT_DIR) / ")",
      kStarterLockFile, R"(";

class Contract : public ArtifactTest {
 protected:
  Contract() : ArtifactTest({kCheckpoint, kLock}) {}

  Checkpoint Model() const { return )",
      CppOpenCall(settings), "; }\n};\n\n", tests,
      R"(TEST_F(Contract, HasTheLockedNamesAndShapes) {
  EXPECT_THAT(Model(), MatchesSchema(Lock::Open(kLock)));
}

// To allow a cast or a quantisation, use NearLock(Lock::Open(kLock), {.relerr = 0.01}).
TEST_F(Contract, HasTheLockedBytes) { EXPECT_THAT(Model(), MatchesLock(Lock::Open(kLock))); }

}  // namespace
)");
}

}  // namespace ckptest::detail::cli
