// Runs the real executable in a fresh folder, on small files that each test makes there.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/testing.h"

namespace ckptest::test {

using Arguments = std::vector<std::string>;

struct Launch {
  int out = -1;  // A descriptor to use as standard output. By default it is captured.
  int err = -1;
  std::optional<std::int64_t> max_file_bytes = {};
  std::optional<std::int64_t> max_memory_bytes = {};
};

struct Finished {
  int code = 0;  // Minus the signal, if one ended it.
  std::string out;
  std::string err;
};

class RunningCommand {
 public:
  RunningCommand(const Path& folder, Arguments arguments, const Launch& launch = {});
  RunningCommand(const RunningCommand&) = delete;
  RunningCommand& operator=(const RunningCommand&) = delete;
  ~RunningCommand();

  Finished Wait();
  Finished Interrupt();  // As Ctrl-C does.

 private:
  TempDir captured_;
  pid_t process_ = -1;
};

class PseudoTerminal {
 public:
  PseudoTerminal();
  PseudoTerminal(const PseudoTerminal&) = delete;
  PseudoTerminal& operator=(const PseudoTerminal&) = delete;
  ~PseudoTerminal();

  int descriptor() const { return device_; }

  // All that is shown until `text` is, or until nothing more comes.
  std::string ReadUntil(const std::string& text) const;

 private:
  int screen_;
  int device_;
};

struct MadeTensor {
  std::string name;
  Shape shape;
  std::string bytes;
  int ggml_type = 0;
};

MadeTensor Floats(std::string name, Shape shape, const std::vector<float>& values);
MadeTensor Noise(std::string name, Shape shape, std::uint64_t seed, double factor = 1);
// One Q8_0 block for each f16 bit pattern.
MadeTensor Blocks(std::string name, const std::vector<std::uint16_t>& scales);

class CommandTest : public ::testing::Test {
 protected:
  Finished Run(const Arguments& arguments, const Launch& launch = {}) const;

  // Expects exit code 2 and no output, and returns the error.
  std::string Refusal(const Arguments& arguments, const Launch& launch = {}) const;

  // GGUF, since its names may be any bytes.
  void WriteModel(const Path& name, const std::vector<MadeTensor>& tensors) const;
  void WriteSafetensors(const Path& name, const std::string& header, const std::string& data) const;

  std::string Contents(const Path& name) const { return ReadFile(dir_ / name); }
  std::vector<std::string> FileNames() const;

  TempDir dir_;
};

}  // namespace ckptest::test
