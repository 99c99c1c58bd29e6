// Unusual and damaged safetensors and GGUF files, and files that are no checkpoint at all.
#include <sys/stat.h>

#include "dtypes/dtype_table.h"
#include "dtypes/scale_fields.h"
#include "support/file_builders.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

std::string RefusalOfHeader(std::string_view header, std::size_t payload = 4) {
  return RefusalOfBytes(WithLength(header) + Zeros(payload));
}

TEST(Safetensors, ReadsUnalignedDataListedInAnyOrderWithExtraFields) {
  const TempDir dir;
  const std::string header = detail::Cat(
      "\n {", SafetensorsEntryText("late", "[1]", 1, 5), R"(, "__metadata__": null, "early": )",
      R"({"data_offsets": [0, 1], "x": {"shape": [[-1.5]]}, "shape": [], "dtype": "U8"}}  )");
  const Path path = dir.Write("модель 1.bin", WithLength(header) + '\7' + LittleEndian(1.5F));
  const Checkpoint checkpoint = Checkpoint::Open(path);
  EXPECT_EQ(checkpoint.at("early").item(), 7);
  EXPECT_EQ(checkpoint.at("late").item(), 1.5);

  const detail::Origin origin = detail::DataOf(checkpoint.at("late")).origin.value();
  EXPECT_EQ(origin.order, 1);
  EXPECT_EQ(origin.offset, 8 + header.size() + 1);
  EXPECT_EQ(origin.artifact->path, path);
}

TEST(Safetensors, IsRecognisedWhateverItsLengthSpells) {
  const TempDir dir;
  for (const std::size_t length : {std::size_t{'{'}, std::size_t{0x0280}, std::size_t{0x8B1F}}) {
    std::string header = '{' + SafetensorsEntryText("w", "[1]", 0, 4) + '}';
    header.insert(0, length - header.size(), ' ');
    EXPECT_THAT(Checkpoint::Open(dir.Write("w", WithLength(header) + Zeros(4))).names(),
                ElementsAre("w"));
  }
}

TEST(Safetensors, OpensWithNoTensors) {
  EXPECT_THAT(Checkpoint::Open(TempDir().Write("w", WithLength("{}"))).names(), IsEmpty());
}

TEST(Safetensors, AnUnknownDTypeIsUnsupportedAndSparesTheRest) {
  const TempDir dir;
  const Checkpoint checkpoint = Checkpoint::Open(
      dir.Write("w", SafetensorsFile({SafetensorsEntryText("new", "[5]", 0, 3, "F3_E1M1"),
                                      SafetensorsEntryText("old", "[]", 3, 7)},
                                     Zeros(3) + LittleEndian(2.0F))));
  EXPECT_EQ(checkpoint.at("old").item(), 2);
  EXPECT_EQ(checkpoint.at("new").shape(), Shape{5});
  EXPECT_THAT([&] { Values(checkpoint.at("new")); },
              ThrowsWith<ArtifactError>(dir.path().string(), "\"new\"", "unsupported", "F3_E1M1"));
}

TEST(Safetensors, TruncationCountsTheBytesAndNamesTheTensors) {
  const std::string sound = ReadFile(DataPath("safetensors/layers.safetensors"));
  EXPECT_EQ(RefusalOfBytes(sound.substr(0, sound.size() - 1)),
            "truncated: 1 byte short of 2024, which cuts 1 tensor: layers.5.weight");
  EXPECT_EQ(RefusalOfBytes(sound.substr(0, 1000)),
            "truncated: 1024 bytes short of 2024, which cuts 4 tensors: layers.{2..5}.weight");
  EXPECT_EQ(RefusalOfBytes(sound.substr(0, 100)),
            "truncated inside its header, which is 388 bytes short of 480; every tensor is lost");
}

TEST(Safetensors, TensorsMustCoverTheDataExactlyOnce) {
  const auto two = [](std::string_view second, int begin, int payload) {
    return RefusalOfBytes(SafetensorsFile({SafetensorsEntryText("a", "[2]", 0, 8),
                                           SafetensorsEntryText(second, "[2]", begin, begin + 8)},
                                          Zeros(payload)));
  };
  EXPECT_EQ(two("b", 4, 12),
            R"(tensors "a" (bytes 116 to 124) and "b" (bytes 120 to 128) overlap)");
  EXPECT_EQ(two("b", 9, 17), R"(a gap: bytes 124 to 125, before "b", belong to no tensor)");
  EXPECT_EQ(two("b", 8, 19),
            "trailing bytes: the tensors end at byte 132, and the file has 3 more");
  EXPECT_EQ(two("a", 0, 8), R"(duplicate tensor name "a")");
  EXPECT_EQ(two("a", 8, 16), R"(duplicate tensor name "a")");
}

TEST(Safetensors, AnEmptyTensorMustLieBetweenTheOthers) {
  const auto at = [](int offset) {
    return SafetensorsFile({SafetensorsEntryText("a", "[2]", 0, 8),
                            SafetensorsEntryText("none", "[0]", offset, offset)},
                           Zeros(8));
  };
  for (const int offset : {0, 8})
    EXPECT_NO_THROW(Checkpoint::Open(TempDir().Write("w", at(offset))));
  for (const int offset : {4, 9}) {
    EXPECT_THAT(RefusalOfBytes(at(offset)), StartsWith(R"(the empty tensor "none" is at offset)"));
  }
}

TEST(Safetensors, SizesMustAgreeWithShapes) {
  const auto one = [](std::string_view shape, int begin, int end, std::string_view dtype = "F32") {
    return RefusalOfBytes(
        SafetensorsFile({SafetensorsEntryText("w", shape, begin, end, dtype)}, ""));
  };
  EXPECT_EQ(one("[2,3]", 0, 20),
            R"(tensor "w" is F32[2,3], which takes 24 bytes, but its data_offsets span 20)");
  EXPECT_EQ(one("[3]", 0, 2, "F4"), R"(tensor "w" is F4[3], which does not fill whole bytes)");
  EXPECT_EQ(one("[1]", 8, 4), R"(tensor "w" ends at offset 4, before its start at 8)");
  EXPECT_THAT(one("[4294967296,4294967296]", 0, 0), HasSubstr("absurdly large"));
  EXPECT_THAT(one("[18446744073709551615]", 0, 0), HasSubstr("absurd number"));
  for (const char* shape : {"[-1]", "[1.0]", "[[1]]", "1", "null", "[\"1\"]", "{}"}) {
    EXPECT_EQ(one(shape, 0, 4),
              R"(tensor "w" needs a list of whole numbers from 0 up as its shape)");
  }
}

TEST(Safetensors, EachFaultOfTheHeaderHasItsOwnError) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"({"w": 3})", "is not described by a JSON object"},
      {R"({"w": {"shape": [1], "data_offsets": [0, 4]}})", "has no dtype"},
      {R"({"w": {"dtype": "F32", "data_offsets": [0, 4]}})", "has no shape"},
      {R"({"w": {"dtype": "F32", "shape": [1]}})", "has no data_offsets"},
      {R"({"w": {"dtype": 32}})", "needs a string as its dtype"},
      {R"({"w": {"dtype": "F32", "dtype": "I32"}})", "has a duplicate dtype"},
      {R"({"w": {"data_offsets": [4]}})", "needs two whole numbers"},
      {R"({"w": {"data_offsets": [0, 4, 8]}})", "needs two whole numbers"},
      {R"({"__metadata__": {"step": 3}})", R"("step" in __metadata__ is not a string)"},
      {R"({"__metadata__": []})", "__metadata__ is not a JSON object"},
      {R"({"__metadata__": {}, "__metadata__": {}})", "duplicate __metadata__"},
      {R"({"__metadata__": {"a": "", "a": ""}})", R"(duplicate key "a")"},
      {R"({"w": {)", "invalid JSON at its byte 7"},
      {"{\"\xFF\": {}}", "UTF-8"},
      {std::string_view("{}\0 ", 4), "NUL at its byte 2"},
      {R"({"a\nb\u001b": 3})", R"("a\nb\x1b")"},
  };
  for (const auto& [header, cause] : cases) EXPECT_THAT(RefusalOfHeader(header), HasSubstr(cause));
  EXPECT_THAT(RefusalOfBytes(LittleEndian(~0ULL) + R"({"w":)"),
              HasSubstr("header's size in bytes is 18446744073709551615"));
}

TEST(Gguf, ReadsVersionTwoAndRefusesOthers) {
  std::string content = ReadFile(DataPath("gguf/layers.gguf"));
  content[4] = 2;
  EXPECT_EQ(Checkpoint::Open(TempDir().Write("m", content)).names().size(), 6);
  content[4] = 1;
  EXPECT_EQ(RefusalOfBytes(content), "GGUF version 1 is unsupported: only 2 and 3 are read");
}

TEST(Gguf, TakesAnyAlignment) {
  const TempDir dir;
  for (const std::uint32_t alignment : {1, 8, 24, 4096}) {
    const std::string content =
        GgufFile({GgufKey("general.alignment", 4, LittleEndian(alignment))},
                 {GgufTensor("w", {1}, 0, 0)}, LittleEndian(1.5F), alignment);
    EXPECT_EQ(Checkpoint::Open(dir.Write("m", content)).at("w").item(), 1.5) << alignment;
  }
  EXPECT_EQ(RefusalOfBytes(GgufFile({GgufKey("general.alignment", 4, Zeros(4))}, {}, "")),
            R"(key "general.alignment" must be a 32-bit integer from 1 up, and is 0)");
}

TEST(Gguf, AnUnknownTypeIsUnsupportedAndSparesTheRest) {
  const TempDir dir;
  const Checkpoint checkpoint = Checkpoint::Open(
      dir.Write("m", GgufFile({}, {GgufTensor("new", {7, 2}, 213, 0), GgufTensor("old", {}, 0, 32)},
                              Zeros(32) + LittleEndian(2.0F))));
  EXPECT_EQ(checkpoint.at("old").item(), 2);
  EXPECT_EQ(checkpoint.at("new").shape(), (Shape{2, 7}));
  EXPECT_THAT([&] { Values(checkpoint.at("new")); },
              ThrowsWith<ArtifactError>("\"new\" has the unsupported type id 213"));
}

std::string BigEndianGgufOfOneBlock(const detail::DTypeInfo& type, std::string_view block) {
  const auto big = [](auto number) {
    const std::string bytes = LittleEndian(number);
    return std::string(bytes.rbegin(), bytes.rend());
  };
  std::string content = "GGUF" + big(3) + big(1L) + big(0L) + big(1L) + "w" + big(1) +
                        big(std::int64_t{type.block_values}) + big(type.ggml_id) + big(0L);
  content.resize(64);
  return content.append(block);
}

TEST(Gguf, BigEndianBlocksHaveTheirScalesSwappedOrAreUnsupported) {
  const TempDir dir;
  std::vector<std::string_view> unsupported;
  for (const detail::DTypeInfo& type : detail::AllDTypes()) {
    if (type.kind != detail::DTypeKind::kQuantised) continue;
    std::string block;
    for (int i = 0; i < type.block_bytes; ++i) block += static_cast<char>(i);
    const Tensor tensor =
        Checkpoint::Open(dir.Write(type.name, BigEndianGgufOfOneBlock(type, block))).at("w");
    const detail::Bytes& bytes = detail::DataOf(tensor).bytes;
    if (!bytes) {
      unsupported.push_back(type.name);
      EXPECT_THAT([&] { Values(tensor); }, ThrowsWith<ArtifactError>("unsupported", "big-endian"));
      continue;
    }
    for (const detail::ScaleField& field : detail::ScaleFieldsOf(type.dtype)) {
      if (field.encoding != detail::ScaleEncoding::kF16) continue;
      std::swap(block[field.offset], block[field.offset + 1]);
    }
    EXPECT_EQ(detail::ReadString(*bytes, 0, bytes->size()), block) << type.name;
  }
  EXPECT_THAT(unsupported,
              ::testing::UnorderedElementsAre("Q5_0", "Q5_1", "Q8_K", "IQ1_S", "IQ1_M", "IQ2_XXS",
                                              "IQ2_XS", "IQ3_XXS", "IQ4_XS"));
}

TEST(Gguf, TruncationCountsTheBytesAndNamesTheTensors) {
  const std::string sound = ReadFile(DataPath("gguf/layers.gguf"));
  EXPECT_EQ(RefusalOfBytes(sound.substr(0, sound.size() - 300)),
            "truncated: 300 bytes short of 1952, which cuts 2 tensors: layers.4.weight, "
            "layers.5.weight");
  EXPECT_EQ(
      RefusalOfBytes(sound.substr(0, 66)),
      R"(truncated inside its header, in key "general.architecture": at least 3 bytes short; )"
      "every tensor is lost");
}

TEST(Gguf, EachFaultOfTheTensorListHasItsOwnError) {
  const auto with = [](const std::string& second) {
    return RefusalOfBytes(GgufFile({}, {GgufTensor("a", {16}, 0, 0), second}, Zeros(128)));
  };
  EXPECT_EQ(with(GgufTensor("b", {16}, 0, 32)),
            R"(tensors "a" (bytes 96 to 160) and "b" (bytes 128 to 192) overlap)");
  EXPECT_THAT(with(GgufTensor("b", {16}, 213, 32)), HasSubstr("overlap"));
  EXPECT_EQ(with(GgufTensor("a", {16}, 0, 64)), R"(duplicate tensor name "a")");
  EXPECT_EQ(with(GgufTensor("b", {16, 2}, 2, 64)),
            R"(tensor "b" is Q4_0[2,16], whose rows do not fill whole blocks of 32)");
  EXPECT_THAT(with(GgufTensor("b", {1ULL << 40, 1ULL << 40}, 0, 64)), HasSubstr("absurd shape"));
  EXPECT_THAT(with(GgufTensor("b", {~0ULL}, 0, 64)), HasSubstr("absurd dimension"));
  EXPECT_THAT(with(GgufTensor("b", {1}, 0, ~0ULL)), HasSubstr("absurd offset"));
}

TEST(Gguf, EachFaultOfTheKeysHasItsOwnError) {
  const auto with = [](const std::string& second) {
    return RefusalOfBytes(GgufFile({GgufKey("a", 0, "x"), second}, {}, ""));
  };
  const auto array = [](std::uint32_t type, std::uint64_t count) {
    return GgufKey("b", 9, LittleEndian(type) + LittleEndian(count));
  };
  EXPECT_EQ(with(GgufKey("a", 0, "y")), R"(duplicate key "a")");
  EXPECT_EQ(with(GgufKey("b", 13, "y")), R"(key "b" has the unknown value type 13, at byte 47)");
  EXPECT_THAT(with(array(99, 0)), HasSubstr("unknown value type 99"));
  EXPECT_THAT(with(array(8, 1000)), AllOf(StartsWith("truncated"), HasSubstr(R"(key "b")")));
  EXPECT_THAT(with(array(12, 1ULL << 61)), HasSubstr(R"(key "b" has the absurd length)"));
  EXPECT_THAT(with(GgufKey("b", 8, LittleEndian(~0ULL))), HasSubstr("absurd length"));
}

TEST(Gguf, AbsurdCountsAreRefusedBeforeAnythingIsAllocated) {
  const auto counts = [](std::uint64_t tensors, std::uint64_t keys) {
    return RefusalOfBytes("GGUF" + LittleEndian(3) + LittleEndian(tensors) + LittleEndian(keys));
  };
  EXPECT_THAT(counts(1ULL << 60, 0), HasSubstr("the tensor count is 1152921504606846976"));
  EXPECT_THAT(counts(3'000'000, 0), AllOf(StartsWith("truncated"), HasSubstr("3000000 tensors")));
  EXPECT_THAT(counts(0, 1ULL << 40), HasSubstr("1099511627776 keys"));
}

TEST(NotACheckpoint, SaysWhatItIsInstead) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"", "the file is empty (0 bytes)"},
      {"version https://git-lfs.github.com/spec/v1\r\noid sha256:ab\r\nsize 5242880\r\n",
       "it is a Git LFS pointer to 5.0 MiB; fetch the content with `git lfs pull`"},
      {"/annex/objects/SHA256E-s1--ab\n", "git-annex pointer"},
      {"\xEF\xBB\xBF\n<!doctype html>\n<title>Sign in</title>",
       "it is an HTML web page, as a failed download leaves: <!doctype html> <title>Sign in"},
      {"<?xml version=\"1.0\"?><Error>AccessDenied</Error>", "it is XML"},
      {R"({"error":"Access denied"})", R"(it is JSON: {"error":"Access denied"})"},
      {R"({"meta":{"n":1}})", "it is JSON"},
      {"Entry not found\n", "it is text: Entry not found"},
      {" \n", "empty but for white space"},
      {Zeros(5000), "zeros"},
      {"\x1F\x8B\x08" + Zeros(20), "gzip"},
      {"\x28\xB5\x2F\xFD" + Zeros(20), "zstd"},
      {"model" + Zeros(252) + "ustar", "tar archive"},
      {"\x89HDF\r\n\x1A\n" + Zeros(20), "HDF5"},
      {"tjgg\3" + Zeros(20), "before GGUF"},
      {"\x80\x04\x95" + Zeros(20), "plain pickle"},
      {"\x40" + Zeros(3), "only 4 bytes, and may be truncated"},
      {"\x08\x01\x12" + Zeros(20), "starts with the bytes 08 01 12 00"},
  };
  for (const auto& [content, description] : cases) {
    EXPECT_THAT(RefusalOfBytes(content),
                AllOf(StartsWith("not a checkpoint"), HasSubstr(description)));
  }
}

TEST(NotACheckpoint, NoFileIsRefusedAndAPipeIsNotWaitedOn) {
  const TempDir dir;
  ASSERT_EQ(mkfifo((dir / "pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { Checkpoint::Open(dir / "pipe"); }, ThrowsWith<ArtifactError>("pipe"));
  EXPECT_THAT([&] { Checkpoint::Open(dir / "absent"); }, ThrowsWith<ArtifactError>("absent"));
}

}  // namespace
}  // namespace ckptest::test
