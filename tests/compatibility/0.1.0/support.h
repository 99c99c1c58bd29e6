// What the tests of this release share.
#pragma once

#include <ckptest/ckptest.h>

#include <concepts>
#include <map>
#include <string>
#include <vector>

// Users may do this, so no later name of ckptest may clash with one that is used here.
using namespace ckptest;
using ::testing::_;
using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::Not;
using ::testing::PrintToString;

// Whether these members, as in `&Summary::count`, all have the type T.
template <class T, class... Members, class... Structs>
constexpr bool AreOfType(Members Structs::*... /*members*/) {
  return (std::same_as<T, Members> && ...);
}

// Whether the enumerators have the values 0, 1, 2 and so on.
template <class... Enumerators>
constexpr bool CountFromZero(Enumerators... enumerators) {
  int next = 0;
  return ((static_cast<int>(enumerators) == next++) && ...);
}

Path DataFile(const std::string& name);
Checkpoint LlamaSource();
Checkpoint LlamaGguf();

Tensor Vector(std::vector<double> values);
// Its one tensor is called "w".
Checkpoint Single(std::vector<double> values);
std::vector<double> ValuesOf(const Tensor& tensor);

struct Finished {
  int code = -1;
  std::string out;
};

// Gives each test an empty working directory, and puts the variables of ckptest out of the way.
class InScratchFolder : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  static void WriteText(const Path& path, const std::string& text);
  static std::string ReadText(const Path& path);
  // F32 and F64 tensors, or F8_E4M3 ones, whose bytes are then all 0x38, which is 1.
  static void SaveTensors(const Path& path, const std::map<std::string, Tensor>& tensors);
  // Two shards in "sharded/", whose index states a size that is too small.
  static void SaveFlawedShards();
  static Finished Shell(const std::string& line);

 private:
  Path previous_;
  Path scratch_;
};
