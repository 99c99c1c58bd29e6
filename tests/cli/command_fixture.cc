#include "command_fixture.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

namespace ckptest::test {
namespace {

template <class Number>
std::string BytesOfNumber(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

void PadForGguf(std::string& bytes) { bytes.resize((bytes.size() + 31) / 32 * 32); }

void RedirectStream(int stream, int given, const Path& otherwise) {
  dup2(given >= 0 ? given : open(otherwise.c_str(), O_WRONLY), stream);
}

}  // namespace

RunningCommand::RunningCommand(const Path& folder, Arguments arguments, const Launch& launch) {
  const Path out = captured_.Write("out", "");
  const Path err = captured_.Write("err", "");
  arguments.insert(arguments.begin(), CKPTEST_COMMAND);
  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  process_ = fork();
  if (process_ < 0) throw std::runtime_error("fork failed");
  if (process_ > 0) return;
  RedirectStream(STDOUT_FILENO, launch.out, out);
  RedirectStream(STDERR_FILENO, launch.err, err);
  std::signal(SIGINT, SIG_DFL);  // A shell ignores it in the background.
  for (const auto& [resource, bytes] : {std::pair(RLIMIT_FSIZE, launch.max_file_bytes),
                                        std::pair(RLIMIT_AS, launch.max_memory_bytes)}) {
    if (!bytes) continue;
    const rlimit limit = {static_cast<rlim_t>(*bytes), static_cast<rlim_t>(*bytes)};
    setrlimit(resource, &limit);
  }
  if (chdir(folder.c_str()) == 0) execv(argv[0], argv.data());
  _exit(127);
}

RunningCommand::~RunningCommand() {
  if (process_ <= 0) return;
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

Finished RunningCommand::Wait() {
  int status = 0;
  waitpid(std::exchange(process_, -1), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), ReadFile(captured_ / "out"),
          ReadFile(captured_ / "err")};
}

Finished RunningCommand::Interrupt() {
  if (process_ > 0) kill(process_, SIGINT);
  return Wait();
}

PseudoTerminal::PseudoTerminal() : screen_(posix_openpt(O_RDWR | O_NOCTTY)) {
  if (screen_ < 0 || grantpt(screen_) != 0 || unlockpt(screen_) != 0) {
    throw std::runtime_error("there is no pseudo-terminal");
  }
  device_ = open(ptsname(screen_), O_RDWR | O_NOCTTY);
}

PseudoTerminal::~PseudoTerminal() {
  close(device_);
  close(screen_);
}

std::string PseudoTerminal::ReadUntil(const std::string& text) const {
  constexpr int kPatienceMs = 60'000;
  std::string shown;
  pollfd ready = {screen_, POLLIN, 0};
  while (shown.find(text) == std::string::npos && poll(&ready, 1, kPatienceMs) > 0) {
    char buffer[256];
    const ssize_t size = read(screen_, buffer, sizeof buffer);
    if (size <= 0) break;
    shown.append(buffer, static_cast<std::size_t>(size));
  }
  return shown;
}

MadeTensor Floats(std::string name, Shape shape, const std::vector<float>& values) {
  std::string bytes;
  for (const float value : values) bytes += BytesOfNumber(value);
  return {std::move(name), std::move(shape), std::move(bytes)};
}

MadeTensor Noise(std::string name, Shape shape, std::uint64_t seed, double factor) {
  const std::vector<double> values = Values(factor * Gaussian(shape, seed));
  return Floats(std::move(name), std::move(shape), {values.begin(), values.end()});
}

MadeTensor Blocks(std::string name, const std::vector<std::uint16_t>& scales) {
  std::string bytes;
  for (const std::uint16_t scale : scales) bytes += BytesOfNumber(scale) + std::string(32, 1);
  return {std::move(name), {std::ssize(scales), 32}, std::move(bytes), 8};
}

Finished CommandTest::Run(const Arguments& arguments, const Launch& launch) const {
  return RunningCommand(dir_.path(), arguments, launch).Wait();
}

std::string CommandTest::Refusal(const Arguments& arguments, const Launch& launch) const {
  const Finished done = Run(arguments, launch);
  EXPECT_EQ(done.code, 2) << ::testing::PrintToString(arguments);
  EXPECT_EQ(done.out, "");
  return done.err;
}

void CommandTest::WriteModel(const Path& name, const std::vector<MadeTensor>& tensors) const {
  const auto u32 = BytesOfNumber<std::uint32_t>;
  const auto u64 = BytesOfNumber<std::uint64_t>;
  std::string header = "GGUF" + u32(3) + u64(tensors.size()) + u64(0);
  std::string data;
  for (const MadeTensor& tensor : tensors) {
    header += u64(tensor.name.size()) + tensor.name + u32(tensor.shape.size());
    for (auto axis = tensor.shape.rbegin(); axis != tensor.shape.rend(); ++axis)
      header += u64(*axis);
    header += u32(tensor.ggml_type) + u64(data.size());
    PadForGguf(data += tensor.bytes);
  }
  PadForGguf(header);
  dir_.Write(name, header + data);
}

void CommandTest::WriteSafetensors(const Path& name, const std::string& header,
                                   const std::string& data) const {
  dir_.Write(name, BytesOfNumber<std::uint64_t>(header.size()) + header + data);
}

std::vector<std::string> CommandTest::FileNames() const {
  std::vector<std::string> names;
  for (const Path& path : std::filesystem::directory_iterator(dir_.path())) {
    names.push_back(path.filename().string());
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace ckptest::test
