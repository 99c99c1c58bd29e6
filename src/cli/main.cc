// The ckptest command. docs/command.md is its manual.
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <exception>
#include <new>
#include <system_error>

#include "cli/arguments.h"
#include "cli/json_output.h"
#include "cli/terminal.h"
#include "cli/wording.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

Reply Complain(const std::string& message, bool json) {
  WriteAll(STDERR_FILENO, Cat("ckptest: ", message, '\n'));
  return {Outcome::kError, json ? ErrorJson(message) : ""};
}

Reply Answer(const std::vector<std::string>& arguments) {
  try {
    return ParseArguments(arguments)();
  } catch (const Error& error) {
    return Complain(InCommandTerms(MessageOf(error, Voice::kCommand)), AsksForJson(arguments));
  } catch (const std::bad_alloc&) {
    return Complain("there is not enough memory", AsksForJson(arguments));
  } catch (const std::exception& error) {
    return Complain(Escape(error.what()), AsksForJson(arguments));
  }
}

Outcome Deliver(const Reply& reply) {
  const int error = WriteAll(STDOUT_FILENO, reply.text);
  // A reader that has seen enough, as `head` does, changes nothing about the verdict.
  if (error == 0 || error == EPIPE) return reply.outcome;
  const std::string cause = std::generic_category().message(error);
  return Complain("standard output cannot be written: " + cause, false).outcome;
}

}  // namespace
}  // namespace ckptest::detail::cli

int main(int argc, char** argv) {
  using namespace ckptest::detail::cli;
  // A write that fails should give one of the three exit codes, not end the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(Deliver(Answer({argv + (argc > 0 ? 1 : 0), argv + argc})));
}
