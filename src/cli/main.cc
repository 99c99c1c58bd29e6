// The ckptest command. docs/reference/command.md is its manual.
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <exception>
#include <new>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "cli/arguments.h"
#include "cli/json_output.h"
#include "cli/out_of_memory.h"
#include "cli/stale_reports.h"
#include "cli/terminal.h"
#include "cli/wording.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

class Invocation {
 public:
  explicit Invocation(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {}

  Outcome Run() {
    HandleOutOfMemory(AsksForJson(arguments_));
    try {
      return Deliver(Answer());
    } catch (const std::bad_alloc&) {
      ExitOutOfMemory();  // A mapping or a C library has run out, not operator new.
    }
  }

 private:
  Reply Answer() {
    try {
      const Call call = ParseArguments(arguments_);
      if (call.checked) {
        subject_ = *call.checked;
        WithdrawEarlierReports(arguments_, subject_);
      }
      return call.run();
    } catch (const Error& error) {
      return Complain(MessageOf(error, Voice::kCommand));
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      return Complain(Escape(error.what()));
    }
  }

  Reply Complain(const std::string& message) const {
    ReportFailedCall(arguments_, subject_, message);
    WriteAll(STDERR_FILENO, ErrorLine(message));
    return {Outcome::kError, AsksForJson(arguments_) ? ErrorJson(message) : ""};
  }

  Outcome Deliver(const Reply& reply) const {
    const int error = WriteAll(STDOUT_FILENO, reply.text);
    // A reader that has seen enough, as `head` does, changes nothing about the verdict.
    if (error == 0 || error == EPIPE) return reply.outcome;
    const std::string cause = std::generic_category().message(error);
    return Complain("standard output cannot be written: " + cause).outcome;
  }

  std::vector<std::string> arguments_;
  Path subject_ = "ckptest";  // What a report is about.
};

}  // namespace
}  // namespace ckptest::detail::cli

int main(int argc, char** argv) {
  using namespace ckptest::detail::cli;
  // A write that fails should give one of the three exit codes, not end the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(Invocation({argv + (argc > 0 ? 1 : 0), argv + argc}).Run());
}
