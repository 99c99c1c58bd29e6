// Zips, storages, .npy headers and compressed streams.
#include <algorithm>
#include <random>

#include "io/inflate.h"
#include "made_files.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using namespace std::string_literals;
using ::testing::AllOf, ::testing::ElementsAre, ::testing::HasSubstr;

using TorchFiles = MadeFilesTest;

std::string TorchZipOfView(std::int64_t offset, const Shape& shape, const Shape& strides) {
  return MakeTorchZip(py::Dict({{"w", py::View(6, offset, shape, strides)}}));
}

TEST_F(TorchFiles, RefuseAViewPastItsStorage) {
  EXPECT_THAT(Values(OpenBytes(TorchZipOfView(0, {2, 3}, {1, 2})).at("w")),
              ElementsAre(0, 2, 4, 1, 3, 5));
  EXPECT_EQ(RefusalOfBytes(TorchZipOfView(1, {2, 3}, {1, 2})),
            "made: tensor \"w\" runs past the end of its storage: it needs 7 elements, and the "
            "storage has 6 (shape [2,3], strides [1,2], offset 1)");
  EXPECT_THAT(RefusalOfBytes(TorchZipOfView(0, {5}, {1LL << 62})), HasSubstr("runs past"));
  EXPECT_THAT(RefusalOfBytes(TorchZipOfView(-1, {2}, {1})), HasSubstr("before its storage"));
  EXPECT_THAT(RefusalOfBytes(TorchZipOfView(3, {2}, {-1})), HasSubstr("negative stride"));
  EXPECT_THAT(RefusalOfBytes(TorchZipOfView(0, {2}, {})), HasSubstr("one stride for each axis"));
  EXPECT_THAT(RefusalOfBytes(TorchZipOfView(0, {1LL << 62, 4}, {0, 0})),
              HasSubstr("impossible shape"));
}

TEST_F(TorchFiles, IgnoreStridesAndOffsetsThatReachNothing) {
  EXPECT_THAT(Values(OpenBytes(TorchZipOfView(4, {1, 2}, {1LL << 62, 1})).at("w")),
              ElementsAre(4, 5));
  EXPECT_EQ(OpenBytes(TorchZipOfView(99, {0, 2}, {2, 1})).at("w").size(), 0);
}

TEST_F(TorchFiles, BoundStrideZeroViews) {
  const std::string vast = TorchZipOfView(5, {1 << 20, 1 << 20}, {0, 0});
  EXPECT_THAT(RefusalOfBytes(vast), AllOf(HasSubstr("4.0 TiB"), HasSubstr("max_expansion")));
  double last[1];
  OpenBytes(vast, {.max_expansion = 1LL << 62}).at("w").Read((1LL << 40) - 1, last);
  EXPECT_EQ(last[0], 5);
}

TEST_F(TorchFiles, RefuseStoragesThatAreAbsentOrShort) {
  const std::string view = py::View(6, 0, {1}, {1});
  EXPECT_EQ(RefusalOfBytes(MakeTorchZip(view, {1, 2})),
            "made: truncated: the storage \"archive/data/0\" has 8 of its 24 bytes");
  EXPECT_EQ(RefusalOfBytes(MakeZip({{"archive/data.pkl", py::Pickle(view)}})),
            "made: the storage \"archive/data/0\" is absent from the zip");
}

TEST_F(TorchFiles, RefuseNamesThatCollide) {
  EXPECT_EQ(Refusal(CopyOfData("pytorch/collision.pt")),
            "collision.pt: duplicate tensor name \"a.b\": two entries have it once nested keys are "
            "joined with dots");
}

TEST_F(TorchFiles, OfTheLegacyFormatSayHowMuchIsCutOrAdded) {
  const std::string legacy = ReadFile(DataPath("pytorch/legacy_module.pt"));
  EXPECT_EQ(RefusalOfBytes(legacy.substr(0, legacy.size() - 3)),
            "made: truncated: it ends 3 bytes before the end of storage 1 of 1");
  EXPECT_THAT(detail::DataOf(OpenBytes(legacy + "more")).artifacts.front()->flaws,
              ElementsAre("made has 4 bytes after its last storage"));
}

TEST_F(TorchFiles, LeaveLongArraysInTheFile) {
  const Tensor noise = Checkpoint::Open(DataPath("pytorch/long_array.pt")).at("noise");
  const std::vector<double> all = Values(noise);
  const std::int64_t read_before = detail::FileBytesRead();
  std::vector<double> last(100);
  noise.Read(noise.size() - 100, last);
  EXPECT_EQ(last, std::vector(all.end() - 100, all.end()));
  EXPECT_THAT(detail::FileBytesRead() - read_before,
              AllOf(::testing::Gt(0), ::testing::Lt(20'000)));
}

using Zips = MadeFilesTest;

const std::vector<MadeMember> kTorchMembers = {{"a/data.pkl", py::Pickle(py::View(1, 0, {}, {}))},
                                               {"a/data/0", "\0\0\x80\x3f"s}};

TEST_F(Zips, TakeSizesAndOffsetsFromZip64Fields) {
  EXPECT_EQ(OpenBytes(MakeZip(kTorchMembers, /*zip64=*/true)).at("made").item(), 1);
}

TEST_F(Zips, MayEndWithALongComment) {
  const std::string zip = MakeZip(kTorchMembers);
  const std::string commented =
      zip.substr(0, zip.size() - 2) + LittleEndian(5000, 2) + std::string(5000, 'c');
  EXPECT_EQ(OpenBytes(commented).at("made").item(), 1);
}

TEST_F(Zips, AreRefusedWithTheCause) {
  const std::string zip = MakeZip(kTorchMembers), real = ReadFile(DataPath("pytorch/bare.pt"));
  EXPECT_EQ(RefusalOfBytes(zip.substr(0, 100)),
            "made: truncated: the zip stops after 100 bytes, without the directory that ends one; "
            "the save or the copy did not finish");
  EXPECT_THAT(RefusalOfBytes(zip + zip), HasSubstr("bytes were lost or added"));
  EXPECT_THAT(RefusalOfBytes(real + real), HasSubstr("several zips"));
  EXPECT_THAT(RefusalOfBytes(Replaced(zip, "a/data/0", "a/data/1")),
              HasSubstr("header of zip member \"a/data/0\""));
  EXPECT_THAT(RefusalOfBytes(Replaced(zip, "\4\0\0\0\4\0\0\0"s, "\5\0\0\0\5\0\0\0"s)),
              HasSubstr("overlaps"));
  EXPECT_THAT(RefusalOfBytes(MakeZip({kTorchMembers[0], kTorchMembers[1], kTorchMembers[1]})),
              HasSubstr("duplicate"));
  EXPECT_THAT(RefusalOfBytes(MakeZip({{"a/data.pkl", ""}, {"b/data.pkl", ""}})),
              HasSubstr("more than one checkpoint"));
  EXPECT_THAT(RefusalOfBytes(MakeZip({{"notes.txt", ""}})),
              AllOf(HasSubstr("unsupported"), HasSubstr("notes.txt")));
  EXPECT_THAT(Refusal(DataPath("numpy/deflated.npz"), {.max_expansion = 10}),
              HasSubstr("max_expansion"));
}

using NpyFiles = MadeFilesTest;

std::string MakeNpy(const std::string& header, std::string_view data = "\1\2\3\4\5\6") {
  return "\x93NUMPY\1\0"s + LittleEndian(header.size(), 2) + header + std::string(data);
}

TEST_F(NpyFiles, AreReadHoweverTheirHeaderIsSpelled) {
  for (const char* header : {"{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }   \n",
                             R"({"shape":(2L,3L),"fortran_order":True,"descr":"u1"})"}) {
    EXPECT_THAT(Values(OpenBytes(MakeNpy(header)).at("made")), ElementsAre(1, 3, 5, 2, 4, 6));
  }
}

TEST_F(NpyFiles, AreRefusedWithTheCause) {
  const auto with_shape = [](const std::string& shape) {
    return MakeNpy("{'descr': '<i2', 'fortran_order': False, 'shape': " + shape + "}");
  };
  EXPECT_EQ(RefusalOfBytes(with_shape("(4,)")),
            "made: truncated: tensor \"made\" of shape [4] lacks 2 of its 8 bytes");
  EXPECT_THAT(RefusalOfBytes(with_shape("(2,)")), HasSubstr("trailing bytes"));
  EXPECT_THAT(RefusalOfBytes(with_shape("(-3,)")), HasSubstr("impossible shape"));
  EXPECT_THAT(RefusalOfBytes(with_shape("(3.0,)")), HasSubstr("expected a comma"));
  EXPECT_THAT(RefusalOfBytes(with_shape("(3,), 'shape': (3,)")), HasSubstr("unexpected key"));
  EXPECT_THAT(RefusalOfBytes(with_shape("(3,1)"), {.max_rank = 1}), HasSubstr("max_rank"));
  EXPECT_THAT(RefusalOfBytes(with_shape("(3,)"), {.max_header_bytes = 9}),
              HasSubstr("max_header_bytes"));
  EXPECT_THAT(RefusalOfBytes(MakeNpy("{'descr': '<i2'}")), HasSubstr("lacks"));
}

class Inflation : public MadeFilesTest {
 protected:
  // Deflate's uncompressed blocks, and zstd's in a frame each.
  detail::Region Compressed(detail::Codec codec, std::size_t cut = 0) const {
    constexpr std::size_t kBlock = 50'000;
    std::string stream;
    for (std::size_t at = 0; at < content_.size(); at += kBlock) {
      stream += codec == detail::Codec::kDeflate
                    ? LittleEndian(at + kBlock == content_.size(), 1) + LittleEndian(kBlock, 2) +
                          LittleEndian(~kBlock, 2)
                    : "\x28\xb5\x2f\xfd\x00\x38"s + LittleEndian(kBlock << 3 | 1, 3);
      stream += content_.substr(at, kBlock);
    }
    stream.resize(stream.size() - cut);
    return detail::Region::Whole(detail::File::Open(folder_.Write("stream", stream)));
  }

  const std::string content_ = [] {
    std::string bytes(300'000, '\0');
    std::generate(bytes.begin(), bytes.end(), std::mt19937(1));
    return bytes;
  }();
  const std::int64_t size_ = std::ssize(content_);
};

TEST_F(Inflation, ServesReadsInAnyOrder) {
  for (const auto codec : {detail::Codec::kDeflate, detail::Codec::kZstd}) {
    const detail::Region compressed = Compressed(codec);
    for (const detail::Region& inflated :
         {Inflated(codec, compressed, size_), InflatedToEnd(codec, compressed, size_).value()}) {
      ASSERT_EQ(inflated.size(), size_);
      EXPECT_TRUE(inflated.bytes->pattern().sequential);
      const auto cursor = inflated.bytes->OpenCursor();
      std::mt19937 random(2);
      for (int trial = 0; trial < 60; ++trial) {
        const std::size_t offset = trial % 10 == 0 ? size_ - 1 - random() % 3000 : random() % size_;
        std::string out(random() % (size_ - offset + 1), '\0');
        cursor->Read(static_cast<std::int64_t>(offset), std::as_writable_bytes(std::span(out)));
        ASSERT_TRUE(out == content_.substr(offset, out.size())) << offset;
      }
    }
  }
}

TEST_F(Inflation, RefusesAStreamOfAnotherLength) {
  for (const auto codec : {detail::Codec::kDeflate, detail::Codec::kZstd}) {
    const auto read = [&](std::size_t cut, std::int64_t size) {
      detail::ReadString(*Inflated(codec, Compressed(codec, cut), size).bytes, 0, size);
    };
    EXPECT_THAT([&] { read(1, size_); }, ThrowsWith<ArtifactError>("stream", "truncated"));
    EXPECT_THAT([&] { read(0, size_ + 1); }, ThrowsWith<ArtifactError>("fewer than"));
    EXPECT_THAT([&] { read(0, size_ - 1); }, ThrowsWith<ArtifactError>("more than"));
    EXPECT_FALSE(InflatedToEnd(codec, Compressed(codec), size_ - 1).has_value());
  }
}

}  // namespace
}  // namespace ckptest::test
