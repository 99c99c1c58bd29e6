#include "cli/starter.h"

#include "formats/limits.h"
#include "text/text.h"
#include "text/urls.h"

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

std::string CppList(const std::vector<std::string>& texts) {
  std::vector<std::string> literals;
  for (const std::string& text : texts) literals.push_back(CppLiteral(text));
  return Cat('{', Join(literals, ", "), '}');
}

std::string CppViewCall(std::string_view view, const std::vector<std::string>& arguments) {
  return arguments.empty() ? "" : Cat('.', view, '(', CppList(arguments), ')');
}

std::string CppPathConstant(std::string_view name, const Path& path) {
  return Cat("const Path ", name, " = ",
             path.is_absolute() || IsUrl(path) ? "" : "Path(PROJECT_DIR) / ",
             CppLiteral(path.native()), ";\n");
}

std::string CppOpenCall(std::string_view constant, const Settings& settings) {
  std::vector<std::string> changed;
  for (const OpenLimit& limit : kOpenLimits) {
    const std::int64_t value = settings.limits.*limit.field;
    if (value != OpenOptions().*limit.field) changed.push_back(Cat('.', limit.name, " = ", value));
  }
  return Cat("Open(", constant, changed.empty() ? "" : Cat(", {", Join(changed, ", "), '}'), ')');
}

// The C++ that opens the checkpoint as the flags did.
std::string CppModel(const Settings& settings) {
  const Selection& selection = settings.selection;
  std::string open = CppOpenCall("kCheckpoint", settings);
  if (selection.dequantize) open = Cat("Dequantized(", open, ')');
  return Cat(selection.hf_layout ? Cat("InHuggingFaceLayout(", open, ')') : open,
             CppViewCall("StripPrefixes", selection.strip_prefixes),
             CppViewCall("Select", selection.select), CppViewCall("Except", selection.except));
}

// The members of the fixture that the tests against the source use. See SourceScope.
std::string CppSourceMembers(const SourceOptions& source, const Settings& settings) {
  const auto stripped = [&prefixes = settings.selection.strip_prefixes](const std::string& open) {
    if (prefixes.empty()) return open;
    return Cat("Dequantized(", open, ')', CppViewCall("StripPrefixes", prefixes));
  };
  std::string open = CppOpenCall("kSource", settings);
  if (source.adapter) open = Cat("Merged(", open, ", ", CppOpenCall("kAdapter", settings), ')');
  return Cat("  Checkpoint Stored() const { return ",
             stripped(CppOpenCall("kCheckpoint", settings)),
             "; }\n  Checkpoint Source() const { return ", stripped(open), "; }\n");
}

std::string CppFidelityArguments(const SourceOptions& source) {
  std::vector<std::string> fields;
  if (source.slack != 1) fields.push_back(".slack = " + Exact(source.slack));
  if (!source.ignore.empty()) fields.push_back(".ignore = " + CppList(source.ignore));
  return fields.empty() ? "Source()" : Cat("Source(), {", Join(fields, ", "), '}');
}

std::string CppTestOf(const CheckResult& check, std::string_view subject,
                      const std::string& arguments = "") {
  const bool holds = check.outcome == Outcome::kHolds;
  const char* excuse =
      "// The checkpoint did not pass this when the project was made; `ckptest check` says why.\n"
      "// Repair it, or leave out with Except() what is odd on purpose. Then remove DISABLED_.\n";
  return Cat(holds ? "" : excuse, "TEST_F(Contract, ", holds ? "" : "DISABLED_", check.name,
             ") { EXPECT_THAT(", subject, ", ", check.name, '(', arguments, ")); }\n\n");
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

std::string StarterTestText(const Starter& starter, const Settings& settings) {
  const SourceOptions& source = starter.source;
  std::string tests;
  for (const CheckResult& check : starter.fidelity) {
    tests += CppTestOf(check, "Stored()", CppFidelityArguments(source));
  }
  for (const CheckResult& check : starter.soundness) tests += CppTestOf(check, "Model()");
  return Cat(
      R"(// What the checkpoint must be. When it changes on purpose, make the lock again, of the same
// tensors that Model() has:
//
//   ckptest lock CHECKPOINT -o )",
      kStarterLockFile, R"(
#include <ckptest/ckptest.h>

namespace {

using namespace ckptest;

)",
      CppPathConstant("kCheckpoint", starter.checkpoint),
      source.path ? CppPathConstant("kSource", *source.path) : "",
      source.adapter ? CppPathConstant("kAdapter", *source.adapter) : "",
      R"(const Path kLock = Path(PROJECT_DIR) / ")", kStarterLockFile, R"(";

class Contract : public ArtifactTest {
 protected:
  Contract() : ArtifactTest({kCheckpoint, kLock)",
      source.path ? ", kSource" : "", source.adapter ? ", kAdapter" : "", R"(}) {}

  Checkpoint Model() const { return )",
      CppModel(settings), "; }\n", source.path ? CppSourceMembers(source, settings) : "", "};\n\n",
      tests,
      R"(TEST_F(Contract, HasTheLockedNamesAndShapes) {
  EXPECT_THAT(Model(), MatchesSchema(Lock::Open(kLock)));
}

// To allow a cast or a quantisation, use NearLock(Lock::Open(kLock), {.relerr = 0.01}).
TEST_F(Contract, HasTheLockedBytes) { EXPECT_THAT(Model(), MatchesLock(Lock::Open(kLock))); }

}  // namespace
)");
}

}  // namespace ckptest::detail::cli
