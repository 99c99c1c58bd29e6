// Distributed checkpoints that are unfinished, holed, inconsistent or very finely split.
#include <algorithm>
#include <numeric>
#include <random>

#include "dtypes/type_text.h"
#include "formats/dcp/tiling.h"
#include "made_files.h"
#include "text/text.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf, ::testing::ElementsAre, ::testing::HasSubstr;

struct MadeChunk {
  Shape corner;
  Shape shape;
  std::string blob;
};

MadeChunk RunOfValues(std::int64_t first, std::int64_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), static_cast<float>(first));
  return {{first}, {count}, MakeTorchZip(py::View(count, 0, {count}, {1}), values)};
}

class DcpSaves : public MadeFilesTest {
 protected:
  // One F32 tensor, "w", with all its chunks in one file.
  Path Save(const Shape& shape, const std::vector<MadeChunk>& chunks,
            const std::string& file = "__0_0.distcp") const {
    std::string data, storage = "}(";
    std::vector<std::string> listed;
    for (const MadeChunk& chunk : chunks) {
      const std::string corner = py::Ints(chunk.corner);
      listed.push_back(
          py::Instance("Chunk", py::Dict({{"offsets", corner}, {"sizes", py::Ints(chunk.shape)}})));
      storage += py::Instance("Index", py::Dict({{"fqn", py::Text("w")}, {"offset", corner}}));
      storage += py::Instance("Info", py::Dict({{"relative_path", py::Text(file)},
                                                {"offset", py::Int(std::ssize(data))},
                                                {"length", py::Int(std::ssize(chunk.blob))}}));
      data += chunk.blob;
    }
    const std::string properties =
        py::Instance("Properties", py::Tuple({py::Global("torch", "float32")}));
    const std::string tensor = py::Instance("Tensor", py::Dict({{"properties", properties},
                                                                {"size", py::Ints(shape)},
                                                                {"chunks", py::List(listed)}}));
    const std::string fields = py::Dict(
        {{"state_dict_metadata", py::Dict({{"w", tensor}})}, {"storage_data", storage + "u"}});
    folder_.Write("made/.metadata", py::Pickle(py::Instance("Metadata", fields)));
    return folder_.Write("made/__0_0.distcp", data).parent_path();
  }
};

TEST_F(DcpSaves, AreUnfinishedWithoutTheirMetadata) {
  const Path whole = CopyOfData("dcp/four_ranks"), per_rank = CopyOfData("dcp/per_rank");
  rename(whole / ".metadata", whole / ".metadata.tmp");
  EXPECT_EQ(Refusal(whole),
            "four_ranks: an unfinished distributed checkpoint: .metadata, which is written last, "
            "is absent");
  remove(per_rank / "__3.metadata");
  EXPECT_THAT(Refusal(per_rank), AllOf(HasSubstr("unfinished"), HasSubstr("__3.metadata")));
}

TEST_F(DcpSaves, ListEveryFileThatIsAbsentOrShort) {
  const Path save = CopyOfData("dcp/four_ranks");
  remove(save / "__0_0.distcp");
  resize_file(save / "__1_0.distcp", file_size(save / "__1_0.distcp") - 700);
  resize_file(save / "__3_0.distcp", 0);
  EXPECT_THAT(Refusal(save), AllOf(HasSubstr("3 of 4"), HasSubstr("__0_0.distcp: absent"),
                                   HasSubstr("__1_0.distcp: truncated: it lacks 700 of its"),
                                   HasSubstr("__3_0.distcp: truncated")));
}

TEST_F(DcpSaves, AreRefusedIfAFileWasNeverFilled) {
  const Path save = CopyOfData("dcp/four_ranks");
  folder_.Write("four_ranks/__2_0.distcp", std::string(file_size(save / "__2_0.distcp"), '\0'));
  EXPECT_THAT(Refusal(save),
              AllOf(HasSubstr("__2_0.distcp: the chunk of"), HasSubstr("did not finish")));
}

TEST_F(DcpSaves, OfSafetensorsShardsAreRefusedWithoutARank) {
  const Path save = CopyOfData("dcp/hf");
  remove(save / "shard-00002-model-00001-of-00001.safetensors");
  EXPECT_THAT(Refusal(save), HasSubstr("rows F32[10,3]: there is a hole at element [3,0]"));
}

TEST_F(DcpSaves, MustTileEachTensor) {
  EXPECT_THAT(Values(Checkpoint::Open(Save({5}, {RunOfValues(2, 3), RunOfValues(0, 2)})).at("w")),
              ElementsAre(0, 1, 2, 3, 4));
  EXPECT_EQ(Refusal(Save({5}, {RunOfValues(0, 2), RunOfValues(3, 2)})),
            "made: the chunks do not tile 1 tensor\n"
            "    w F32[5]: there is a hole at element [2], and its 2 chunks cover 4 of 5 elements");
  EXPECT_THAT(Refusal(Save({5}, {RunOfValues(0, 3), RunOfValues(2, 2)})),
              HasSubstr("the chunks of [3] at [0] and [2] at [2] overlap at element [2]"));
  EXPECT_THAT(Refusal(Save({5}, {RunOfValues(0, 3), RunOfValues(3, 3)})),
              HasSubstr("out of bounds"));
  EXPECT_THAT(Refusal(Save({5}, {})), HasSubstr("hole"));
}

TEST_F(DcpSaves, MustHoldWhatTheirMetadataSays) {
  EXPECT_EQ(Refusal(Save({3}, {{{0}, {3}, RunOfValues(0, 2).blob}})),
            "made/__0_0.distcp: the chunk of \"w\" at [0] (from byte 0): it is F32[2], but the "
            "metadata says F32[3]");
  EXPECT_THAT(Refusal(Save({3}, {{{0}, {3}, MakeTorchZip("N")}})), HasSubstr("no tensor"));
}

TEST_F(DcpSaves, NameNoFileOutsideTheirDirectory) {
  for (const std::string& file :
       {std::string("../made/__0_0.distcp"), (folder_ / "made/__0_0.distcp").string()}) {
    EXPECT_THAT(Refusal(Save({2}, {RunOfValues(0, 2)}, file)), HasSubstr("outside its directory"));
  }
}

TEST_F(DcpSaves, NoteWhatAnotherSaveLeft) {
  const Path save = Save({2}, {RunOfValues(0, 2)});
  folder_.Write("made/__7_0.distcp", RunOfValues(0, 2).blob);
  folder_.Write("made/__0_0.distcp", RunOfValues(0, 2).blob + "more");
  EXPECT_THAT(detail::DataOf(Checkpoint::Open(save)).artifacts.front()->flaws,
              ElementsAre("__0_0.distcp has 4 bytes more than the metadata accounts for",
                          "stray files of another save: __7_0.distcp"));
}

TEST_F(DcpSaves, ObeyEveryLimit) {
  const Path save = DataPath("dcp/four_ranks");
  EXPECT_THAT(Refusal(save, {.max_header_bytes = 500}), HasSubstr("max_header_bytes"));
  EXPECT_THAT(Refusal(save, {.max_tensors = 3}), HasSubstr("max_tensors"));
  EXPECT_THAT(Refusal(save, {.max_rank = 2}), HasSubstr("max_rank"));
}

TEST_F(DcpSaves, OfVeryManyChunksLeaveTheirHeadersForLater) {
  constexpr std::int64_t kChunks = 20'001;
  std::vector<MadeChunk> chunks(kChunks, RunOfValues(7, 1));
  for (std::int64_t i = 0; i < kChunks; ++i) chunks[i].corner = {i};
  const Path save = Save({kChunks}, chunks);
  const std::int64_t read_before = detail::FileBytesRead();
  const Checkpoint checkpoint = Checkpoint::Open(save);
  EXPECT_LT(detail::FileBytesRead() - read_before, file_size(save / ".metadata") + 10'000);
  EXPECT_EQ(Values(checkpoint.at("w")), std::vector<double>(kChunks, 7));

  const std::string data = ReadFile(save / "__0_0.distcp");
  folder_.Write("made/__0_0.distcp", Replaced(data, "PK\x05\x06", "lost"));
  const Tensor damaged = Checkpoint::Open(save).at("w");
  EXPECT_THAT([&] { Values(damaged); }, ThrowsWith<ArtifactError>("the chunk of \"w\" at [0]"));
  folder_.Write("made/__0_0.distcp", std::string(data.size(), '\0'));
  EXPECT_THAT(Refusal(save), HasSubstr("did not finish"));
}

// Cuts a box again and again, and then sometimes moves a piece, which keeps the total volume.
std::vector<detail::DcpChunk> RandomBoxes(const Shape& shape, std::mt19937& random) {
  std::vector<detail::DcpChunk> boxes = {{Shape(shape.size()), shape, {}}};
  for (int cut = 0; cut < 8; ++cut) {
    detail::DcpChunk& box = boxes[random() % boxes.size()];
    const std::size_t axis = random() % shape.size();
    detail::DcpChunk rest = box;
    box.shape[axis] = static_cast<std::int64_t>(random() % (box.shape[axis] + 1));
    rest.corner[axis] += box.shape[axis];
    rest.shape[axis] -= box.shape[axis];
    boxes.push_back(rest);
  }
  detail::DcpChunk& moved = boxes[random() % boxes.size()];
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    moved.corner[axis] =
        static_cast<std::int64_t>(random() % (shape[axis] - moved.shape[axis] + 1));
  }
  return boxes;
}

TEST(DcpTiling, AgreesWithCountingEveryElement) {
  std::mt19937 random(3);
  int tiled = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    const auto boxes = RandomBoxes({4, 3, 5}, random);
    std::vector<int> counts(60);
    for (int i = 0; i < 60; ++i) {
      const std::int64_t at[] = {i / 15, i / 5 % 3, i % 5};
      for (const detail::DcpChunk& box : boxes) {
        const auto inside = [&](int axis) {
          return at[axis] >= box.corner[axis] && at[axis] < box.corner[axis] + box.shape[axis];
        };
        counts[i] += inside(0) && inside(1) && inside(2);
      }
    }
    const auto bad = std::find_if(counts.begin(), counts.end(), [](int n) { return n != 1; });
    const auto fault = detail::FindTilingFault({4, 3, 5}, boxes);
    ASSERT_EQ(fault.has_value(), bad != counts.end());
    tiled += fault ? 0 : 1;
    if (!fault) continue;
    const std::string element = detail::PositionText(DType::kF32, {4, 3, 5}, bad - counts.begin());
    ASSERT_THAT(*fault,
                HasSubstr((*bad == 0 ? "hole at element " : "overlap at element ") + element));
  }
  EXPECT_THAT(tiled, AllOf(::testing::Gt(100), ::testing::Lt(900)));
}

}  // namespace
}  // namespace ckptest::test
