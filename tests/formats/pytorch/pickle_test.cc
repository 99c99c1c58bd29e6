// Pickles that are odd, malformed or made to exhaust their reader.
#include <nlohmann/json.hpp>

#include "ckptest/json.h"
#include "made_files.h"

namespace ckptest::test {
namespace {

using namespace std::string_literals;
using ::testing::AllOf, ::testing::ElementsAre, ::testing::HasSubstr, ::testing::IsEmpty;

using Pickles = MadeFilesTest;

const std::string kPair = py::View(6, 1, {2}, {3});

TEST_F(Pickles, RunNothing) {
  const Path marker = folder_ / "marker";
  const std::string command = "touch " + marker.string();
  const Checkpoint checkpoint = OpenBytes(MakeTorchZip(py::Dict(
      {{"w", kPair}, {"call", py::Call(py::Global("os", "system"), {py::Text(command)})}})));
  EXPECT_THAT(Values(checkpoint.at("w")), ElementsAre(1, 4));
  EXPECT_EQ(Metadata(checkpoint)["call"], command);
  EXPECT_FALSE(exists(marker));
}

TEST_F(Pickles, OfPython2GiveTheirOrderedDicts) {
  const std::string pairs =
      py::List({py::List({"U\x01w"s, kPair}), py::List({"U\x01n"s, "I4294967296\n"})});
  const Checkpoint checkpoint = OpenBytes(
      MakeTorchZip(py::Call(py::Global("collections", "OrderedDict"), {pairs}) + "q\x01"));
  EXPECT_THAT(checkpoint.names(), ElementsAre("w"));
  EXPECT_EQ(Metadata(checkpoint)["n"], 4294967296);
}

TEST_F(Pickles, LoseNoTensorInAnyPartOfAnObject) {
  const std::string unknown = py::Global("made", "Unknown");
  const Checkpoint checkpoint = OpenBytes(MakeTorchZip(py::Dict({
      {"argument", py::Call(unknown, {"N", kPair})},
      {"keyword", unknown + ")" + py::Dict({{"w", kPair}}) + "\x92"},
      {"filled", py::Call(unknown, {kPair}) + py::Text("w") + kPair + "s" +
                     py::Dict({{"extra", kPair}}) + "b"},
      {"curried", py::Call(py::Call(unknown, {kPair}), {})},
      {"classic", "(" + unknown + kPair + "o"},
  })));
  EXPECT_THAT(checkpoint.names(),
              ElementsAre("argument.1", "classic.0", "curried.callable", "filled.args.0",
                          "filled.extra", "filled.w", "keyword.w"));
}

TEST_F(Pickles, LoseNoTensorThatTheSavedObjectDoesNotLeadTo) {
  const std::string replaced = py::Instance("Twice", py::Dict({{"w", kPair}})) + "}b";
  EXPECT_THAT(OpenBytes(MakeTorchZip("N" + kPair + "0")).names(), ElementsAre("unattached.0"));
  EXPECT_THAT(OpenBytes(MakeTorchZip(replaced)).names(), ElementsAre("unattached.0.w"));
  const Checkpoint stray =
      OpenBytes(MakeZip({{"a/data.pkl", py::Pickle("N")}, {"a/data/", ""}, {"a/data/7", "\1\2"}}));
  EXPECT_THAT(stray.names(), ElementsAre("unattached.storage_7"));
  EXPECT_THAT(Values(stray.at("unattached.storage_7")), ElementsAre(1, 2));
}

TEST_F(Pickles, GiveAnExtraAnotherNameIfItsOwnIsTaken) {
  const std::string dict = py::Dict({{"unattached.0", kPair}});
  const Checkpoint checkpoint = OpenBytes(MakeTorchZip(dict + py::View(6, 0, {1}, {1}) + "0"));
  EXPECT_THAT(Values(checkpoint.at("unattached.0")), ElementsAre(1, 4));
  EXPECT_THAT(Values(checkpoint.at("unattached.0#2")), ElementsAre(0));
}

TEST_F(Pickles, AreSweptOnceHoweverTheirPartsAreShared) {
  EXPECT_EQ(OpenBytes(MakeTorchZip("N" + kPair + Repeated("2\x86", 60) + "0")).names().size(), 1);
}

TEST_F(Pickles, InsideByteStringsAreListedAsBytesIfTheyAreDamagedOrTooDeep) {
  const auto in_bytes = [](const std::string& content) {
    return MakeTorchZip(py::Dict({{"x", "B" + LittleEndian(content.size(), 4) + content}}), {});
  };
  const auto only = [&](const std::string& file) {
    const Checkpoint checkpoint = OpenBytes(file);
    std::vector<std::string> names = checkpoint.names();
    return names.size() == 1 ? names[0] + ' ' + std::string(Name(checkpoint.at(names[0]).dtype()))
                             : "";
  };
  std::string file = MakeTorchZip(kPair);
  EXPECT_EQ(only(in_bytes(file)), "x F32");
  EXPECT_EQ(only(in_bytes(file.substr(0, 60))), "x U8");
  for (int depth = 0; depth < 8; ++depth) file = in_bytes(file);
  EXPECT_EQ(only(file), "x.x.x.x.x U8");
}

TEST_F(Pickles, OfPython2AreReadInProtocol0) {
  const Checkpoint checkpoint = OpenBytes(MakeTorchZip(
      "(dp0\nS'it\\'s\\x21\\n'\np1\nF-inf\nsVa\\\\u0041\\U0001f600\nL-5L\nsS\"old\"\n(" + kPair +
      "imade\nClassic\nsS'again'\ng1\ns"));
  EXPECT_THAT(checkpoint.names(), ElementsAre("old.0"));
  const nlohmann::json metadata = Metadata(checkpoint);
  EXPECT_LT(metadata["it's!\n"].get<double>(), -1e308);
  EXPECT_EQ(metadata["a\\\\u0041\U0001f600"], -5);
  EXPECT_EQ(metadata["again"], "it's!\n");
}

TEST_F(Pickles, EscapeTextThatIsNotUtf8) {
  const Checkpoint checkpoint =
      OpenBytes(MakeTorchZip(py::Dict({{"k\xff", py::Text("\xed\xa0\x80")}})));
  EXPECT_EQ(Metadata(checkpoint).dump(), R"({"k\\xff":"\\xed\\xa0\\x80"})");
}

TEST_F(Pickles, AreRefusedWithThePlaceOfTheDamage) {
  EXPECT_EQ(
      RefusalOfBytes(MakeTorchZip("h\x07")),
      "made: the pickle is damaged at its byte 2: it refers to object 7, which it never stored");
  const std::pair<std::string, std::string> cases[] = {
      {"", "lacks its operands"},
      {"N(\x85", "lacks its operands"},
      {"Nt", "lacks its mark"},
      {"}(Nu", "a key lacks its value"},
      {")Na", "cannot hold them"},
      {"}Nb", "no object"},
      {"NNR", "not a tuple"},
      {"NN\x93", "no proper name"},
      {kPair + "N", "unfinished objects"},
      {"N.N", "stops after 4 of its 6 bytes"},
      {"\xff", "opcode 255"},
      {"\x80\x06N", "protocol 6 is unsupported"},
      {"\x8e" + LittleEndian(~0ULL, 8), "truncated"},
      {"L12xL\n", "integer is malformed"},
      {"F1.5.\n", "float is malformed"},
      {"Np-1\n", "number of an object"},
      {"V\\u12\n", "malformed escape"},
      {"V\\U00110000\n", "malformed escape"},
      {"S'open\n", "malformed quotes"},
      {"S'\\'\n", "malformed quotes"},
      {"Vno end", "truncated"},
      {"P('storage', <class '>)\n", "no storage"},
      {"NQ", "no storage"}};
  for (const auto& [value, cause] : cases)
    EXPECT_THAT(RefusalOfBytes(MakeTorchZip(value)), HasSubstr(cause));
}

TEST_F(Pickles, SizeNothingByAMemoIndex) {
  const std::string index = LittleEndian(0xfffffff0, 4);
  EXPECT_THAT(OpenBytes(MakeTorchZip(py::List({kPair + "r" + index, "j" + index}))).names(),
              ElementsAre("0", "1"));
}

TEST_F(Pickles, NestAsDeepAsTheLimitAllows) {
  const auto nested = [](std::size_t depth) { return MakeTorchZip("N" + Repeated("\x85", depth)); };
  EXPECT_THAT(OpenBytes(nested(256)).names(), IsEmpty());
  EXPECT_THAT(RefusalOfBytes(nested(257)), HasSubstr("max_nesting"));
  EXPECT_THAT(RefusalOfBytes(nested(500'000)), HasSubstr("max_nesting"));
  EXPECT_THAT(OpenBytes(nested(5'000), {.max_nesting = 5'000, .max_expansion = 1 << 20}).names(),
              IsEmpty());
}

TEST_F(Pickles, CannotBlowUpThroughSharedReferences) {
  const auto doubled = [](const std::string& seed, std::size_t times) {
    return MakeTorchZip(seed + Repeated("2\x86", times));
  };
  EXPECT_EQ(OpenBytes(doubled(kPair, 5)).names().size(), 32);
  EXPECT_THAT(RefusalOfBytes(doubled(kPair, 60)), HasSubstr("max_expansion"));
  EXPECT_THAT(RefusalOfBytes(doubled("N", 60)), HasSubstr("max_expansion"));
  EXPECT_THAT(RefusalOfBytes(doubled(py::Text(std::string(200'000, 'x')), 14)),
              HasSubstr("max_header_bytes"));
  EXPECT_THAT(RefusalOfBytes(doubled("N", 14)), HasSubstr("max_expansion"));
  EXPECT_THAT(OpenBytes(doubled("N", 14), {.max_expansion = 1 << 20}).names(), IsEmpty());
}

TEST_F(Pickles, TakeBoundedMemory) {
  EXPECT_THAT(
      RefusalOfBytes(MakeTorchZip(std::string(3 << 20, ']')), {.max_header_bytes = 4 << 20}),
      AllOf(HasSubstr("memory"), HasSubstr("max_header_bytes")));
}

TEST_F(Pickles, ObeyEveryLimit) {
  EXPECT_THAT(RefusalOfBytes(MakeTorchZip(std::string(997, 'N')), {.max_header_bytes = 999}),
              AllOf(HasSubstr("the pickle's size in bytes"), HasSubstr("max_header_bytes")));
  const Path file = DataPath("pytorch/legacy.pt");
  EXPECT_THAT(Refusal(file, {.max_header_bytes = 500}), HasSubstr("max_header_bytes"));
  EXPECT_THAT(Refusal(file, {.max_tensors = 16}), HasSubstr("max_tensors"));
  EXPECT_THAT(Refusal(file, {.max_rank = 3}), HasSubstr("max_rank"));
  EXPECT_EQ(Checkpoint::Open(file, {.max_header_bytes = 4000, .max_tensors = 17, .max_rank = 4})
                .names()
                .size(),
            17);
}

}  // namespace
}  // namespace ckptest::test
