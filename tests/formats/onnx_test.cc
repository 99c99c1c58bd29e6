#include <nlohmann/json.hpp>
#include <random>

#include "checks/intact/check.h"
#include "ckptest/digest.h"
#include "ckptest/json.h"
#include "io/file.h"
#include "support/file_builders.h"
#include "tensor/extras.h"

namespace ckptest::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string Proto(int number, std::uint64_t value) { return Varint(number << 3) + Varint(value); }
std::string Proto(int number, const std::string& bytes) {
  return Varint(number << 3 | 2) + Varint(bytes.size()) + bytes;
}

// An initializer "w" of `count` values.
std::string OnnxVector(int type, std::int64_t count, const std::string& values) {
  return Proto(5, Proto(1, count) + Proto(2, type) + Proto(8, "w") + values);
}

std::string OnnxExternal(const std::string& location, const std::string& offset = "0") {
  const auto pair = [](const std::string& key, const std::string& value) {
    return Proto(13, Proto(1, key) + Proto(2, value));
  };
  return OnnxVector(2, 4, pair("location", location) + pair("offset", offset) + Proto(14, 1));
}

class OnnxFile : public ::testing::Test {
 protected:
  Checkpoint Open(const std::string& graph, const OpenOptions& options = {}) const {
    const std::string model = Proto(1, 10) + Proto(7, graph) + Proto(8, Proto(2, 20));
    return Checkpoint::Open(dir_.Write("in/m.onnx", model), options);
  }

  void ExpectRefusal(const std::string& graph, const char* cause, const OpenOptions& options = {}) {
    EXPECT_THAT([&] { Open(graph, options); }, ThrowsWith<ArtifactError>("m.onnx", cause));
  }

  static std::string Flaws(const Checkpoint& checkpoint) {
    const detail::Verdict verdict = detail::Judge(detail::IntactCheck(), checkpoint);
    return verdict.holds ? "" : verdict.explain(detail::Voice::kCpp);
  }

  TempDir dir_;
};

TEST_F(OnnxFile, ReadsEveryTypeRawOrTyped) {
  const Checkpoint all = Checkpoint::Open(DataPath("onnx/everything.onnx"));
  const Checkpoint raw = all.Under("raw.");
  EXPECT_EQ(raw.names().size(), 18U);
  for (const std::string& name : raw.names()) {
    EXPECT_THAT(Values(raw.at(name)), ElementsAre(name[0] == 'U' ? 2 : -2, 1, 4)) << name;
  }
  EXPECT_EQ(Sha256(all.Under("typed.")), Sha256(raw));
  EXPECT_EQ(raw.at("INT4").encoding(), "I4");
  EXPECT_THAT(Values(all.at("bool")), ElementsAre(1, 0));
  EXPECT_THAT(Values(all.at("complex")), ElementsAre(1, -2));
  EXPECT_THAT(Values(all.at("f4")), ElementsAre(-0.5, 6));
  EXPECT_THAT(Values(all.at("int2")), ElementsAre(-2, -1, 0, 1, -2));
  EXPECT_THAT([&] { Values(all.at("words")); }, ThrowsWith<ArtifactError>("words", "strings"));
}

TEST_F(OnnxFile, ListsTensorsWhereverTheyLie) {
  const Checkpoint all = Checkpoint::Open(DataPath("onnx/everything.onnx"));
  const std::map<std::string, std::vector<double>> expected = {{"c", {1}},
                                                               {"floats", {1.5, 2.5}},
                                                               {"int", {-7}},
                                                               {"filled/value", {2}},
                                                               {"scaled/scale", {8}},
                                                               {"sparse.values", {5}},
                                                               {"sparse.indices", {4}},
                                                               {"sparse.dims", {2, 3}},
                                                               {"k", {6}},
                                                               {"w", {7}},
                                                               {"w#2", {4}},
                                                               {"w#3", {3}}};
  for (const auto& [name, values] : expected) EXPECT_EQ(Values(all.at(name)), values) << name;
  EXPECT_EQ(all.names().size(), 2 * 18 + 5 + expected.size());
  EXPECT_TRUE(detail::IsExtra(detail::DataOf(all.at("c"))));
  EXPECT_FALSE(detail::IsExtra(detail::DataOf(all.at("raw.FLOAT"))));
  EXPECT_EQ(Metadata(all)["producer_name"], "tests");
  EXPECT_EQ(Metadata(all)["metadata_props"]["step"], "12");
}

TEST_F(OnnxFile, ReadsNumbersHoweverTheyArePackedInAnyOrder) {
  std::mt19937_64 random(1);
  std::vector<double> expected;
  std::string fields;
  while (expected.size() < 3000) {
    std::string run;
    const bool is_packed = random() % 2 == 0;
    for (std::uint64_t left = is_packed ? random() % 40 : 1; left > 0; --left) {
      const std::int64_t value = static_cast<std::int32_t>(random()) >> random() % 32;
      expected.push_back(static_cast<double>(value));
      run += Varint(value);
    }
    fields += is_packed ? Proto(5, run) : Varint(5 << 3) + run;
  }
  const Tensor tensor = Open(OnnxVector(6, std::ssize(expected), fields)).at("w");
  EXPECT_EQ(Values(tensor), expected);
  EXPECT_EQ(tensor.Slice(0, 2000, 2001).item(), expected[2000]);
  const std::string floats = Varint(4 << 3 | 5) + LittleEndian(1.5F) + Proto(4, LittleEndian(-2.F));
  EXPECT_THAT(Values(Open(OnnxVector(1, 2, floats)).at("w")), ElementsAre(1.5, -2));
}

TEST_F(OnnxFile, OpensWithoutReadingValues) {
  for (const int field : {9, 5}) {
    const std::int64_t before = detail::FileBytesRead();
    Open(OnnxVector(2, 1 << 20, Proto(field, std::string(1 << 20, '\1'))));
    EXPECT_LT(detail::FileBytesRead() - before, 64 << 10);
  }
}

TEST_F(OnnxFile, RefusesValuesThatDoNotFitTheShape) {
  ExpectRefusal(OnnxVector(1, 2, Proto(9, "1234")), "has 4 bytes, but its type and its shape [2]");
  ExpectRefusal(OnnxVector(1, 2, ""), "fewer values");
  ExpectRefusal(OnnxVector(1, 1, Proto(7, 1)), "values of another type");
  ExpectRefusal(OnnxVector(2, 1, Proto(9, "1") + Proto(5, 1)), "two places");
  ExpectRefusal(OnnxVector(1, -1, ""), "impossible shape");
  ExpectRefusal(OnnxVector(1, 0, "") + OnnxVector(1, 0, ""), "two values the name \"w\"");
  // Packed varints can only be counted by reading them.
  const Checkpoint few = Open(OnnxVector(6, 2, Proto(5, Varint(300))));
  EXPECT_THAT([&] { Values(few.at("w")); }, ThrowsWith<ArtifactError>("\"w\" holds fewer values"));
  EXPECT_THAT(Flaws(Open(OnnxVector(6, 2, Proto(5, "123")))), HasSubstr("\"w\" holds more values"));
}

TEST_F(OnnxFile, IsNotIntactIfANodeLacksAnInput) {
  const std::string graph =
      OnnxVector(2, 1, Proto(9, "1")) + Proto(1, Proto(1, "w") + Proto(1, "x"));
  EXPECT_THAT(Flaws(Open(graph)), HasSubstr("uses values that it lacks: x"));
  EXPECT_EQ(Flaws(Open(graph + Proto(11, Proto(1, "x")))), "");
}

TEST_F(OnnxFile, KeepsToTheLimits) {
  std::string graph = OnnxVector(2, 1, Proto(9, "1"));
  for (int depth = 0; depth < 3; ++depth) graph = Proto(1, Proto(5, Proto(6, graph)));
  EXPECT_THAT(Open(graph, {.max_nesting = 3}).names(), ElementsAre("w"));
  ExpectRefusal(graph, "max_nesting", {.max_nesting = 2});
  ExpectRefusal(graph, "max_tensors", {.max_tensors = 0});
  ExpectRefusal(graph, "max_rank", {.max_rank = 0});
  ExpectRefusal(graph, "max_header_bytes", {.max_header_bytes = 100});
}

TEST_F(OnnxFile, SaysThatItIsCut) {
  const std::string whole = ReadFile(DataPath("onnx/traced.onnx"));
  const auto open = [&](std::size_t lost) {
    return
        [=, this] { Checkpoint::Open(dir_.Write("m.onnx", whole.substr(0, whole.size() - lost))); };
  };
  EXPECT_THAT(open(104), ThrowsWith<ArtifactError>("truncated: 100 bytes short"));
  EXPECT_THAT(open(4), ThrowsWith<ArtifactError>("truncated", "no opset_import"));
}

TEST_F(OnnxFile, ReadsExternalDataOnlyFromItsFolder) {
  EXPECT_EQ(Sha256(Checkpoint::Open(DataPath("onnx/external"))),
            Sha256(Checkpoint::Open(DataPath("onnx/traced.onnx"))));
  dir_.Write("in/sub/data", "\1\2\3\4\5");
  const Path outside = dir_.Write("outside", "1234");
  EXPECT_THAT(Values(Open(OnnxExternal("./sub/data", "1")).at("w")), ElementsAre(2, 3, 4, 5));
  for (const std::string& name : {outside.string(), std::string("sub/../../outside")}) {
    ExpectRefusal(OnnxExternal(name), "leaves the model's folder");
  }
  ExpectRefusal(OnnxExternal(""), "not a file's name");
  ExpectRefusal(OnnxExternal("sub/data", "-1"), "no number of bytes");
  ExpectRefusal(OnnxExternal("gone"), "external data file gone is missing");
  EXPECT_THAT([&] { Open(OnnxExternal("sub/data", "2")); },
              ThrowsWith<ArtifactError>("sub/data: truncated: 1 byte short", ": w"));
}

TEST_F(OnnxFile, IsTheLastChoiceInAFolder) {
  const auto open = [&] { return ::testing::PrintToString(Checkpoint::Open(dir_.path())); };
  dir_.Write("model.onnx_data", "12345678");
  EXPECT_THAT(open, ThrowsWith<ArtifactError>("model.onnx_data", "open the .onnx file"));
  dir_.Write("model.onnx", ReadFile(DataPath("onnx/traced.onnx")));
  EXPECT_THAT(open(), HasSubstr("(ONNX, "));
  dir_.Write("model_q4.onnx", ReadFile(DataPath("onnx/nbits.onnx")));
  EXPECT_THAT(open, ThrowsWith<ArtifactError>("2 checkpoints", "model_q4.onnx"));
  dir_.Write("model.safetensors", ReadFile(DataPath("onnx/source.safetensors")));
  EXPECT_THAT(open(), ::testing::ContainsRegex("safetensors, .*not opened: .*model_q4.onnx"));
}

}  // namespace
}  // namespace ckptest::test
