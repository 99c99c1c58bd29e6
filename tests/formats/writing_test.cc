// The order of writing, and WriteSafetensors.
#include <filesystem>

#include "ckptest/matchers.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using namespace ::testing;

Checkpoint TraceFile(const char* file) { return Checkpoint::Open(DataPath("traces") / file); }

std::vector<std::string> LayersInTurn() {
  std::vector<std::string> names(12);
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = "layers." + std::to_string(i);
  return names;
}

TEST(StoredNames, AreInTheWritersOrder) {
  for (const char* file : {"golden.pt", "golden.npz", "golden"}) {
    EXPECT_EQ(TraceFile(file).stored_names(), LayersInTurn()) << file;
  }
  EXPECT_EQ(TraceFile("golden.safetensors").stored_names(), TraceFile("golden.pt").names());
}

TEST(StoredNames, LastThroughViews) {
  const Checkpoint all = TraceFile("golden.pt");
  const auto fresh = [](const std::string&, const Tensor&) { return Tensor({}, {1}); };
  for (const Checkpoint& view : {all.Cast(DType::kF16), all.MapTensors(fresh),
                                 2.0 * all.MapTensors(fresh), all - all.InMemory(), all.InMemory(),
                                 all.With("layers.3", Tensor({}, {1})), Dequantized(all)}) {
    EXPECT_EQ(view.stored_names(), LayersInTurn());
  }
  EXPECT_THAT(all.Under("layers.").Select({"2", "10"}).With("0", Tensor({}, {1})).stored_names(),
              ElementsAre("2", "10", "0"));
}

TEST(FolderOfArrays, IsOneCheckpointUnlessAFileIsBroken) {
  EXPECT_THAT(TraceFile("golden"), AllOf(IdenticalTo(TraceFile("golden.pt")), IsIntact()));
  const TempDir dir;
  const std::string array = ReadFile(DataPath("traces/golden/layers.0.npy"));
  dir.Write("a.npy", array);
  dir.Write("b.npy", array.substr(0, array.size() - 4));
  EXPECT_THAT([&] { Checkpoint::Open(dir.path()); }, ThrowsWith<ArtifactError>("b.npy"));
  dir.Write("b.npy", array);
  dir.Write("c.npz", ReadFile(DataPath("traces/golden.npz")));
  EXPECT_THAT([&] { Checkpoint::Open(dir.path()); }, ThrowsWith<ArtifactError>("3 checkpoints"));
}

TEST(WriteSafetensors, WritesTheRealLibrarysBytes) {
  const TempDir dir;
  WriteSafetensors(TraceFile("golden.safetensors"), dir / "out.safetensors");
  EXPECT_EQ(ReadFile(dir / "out.safetensors"), ReadFile(DataPath("traces/golden.safetensors")));
}

TEST(WriteSafetensors, KeepsTheOrderAndUnpacksBlocks) {
  const TempDir dir;
  const std::vector<std::byte> block(34, std::byte{0x30});
  const Checkpoint mixed =
      TraceFile("golden.pt")
          .With("z \"\n", Tensor::From({3}, std::vector<std::uint8_t>{1, 2, 3}))
          .With("empty", Tensor({0, 2}, {}))
          .With("large", Gaussian({1100, 1000}, 1).Transposed())
          .With("a scalar", Tensor({}, {0.5}))
          .With("blocks", Tensor::FromBytes(DType::kQ8_0, {32}, block));
  WriteSafetensors(mixed, dir / "out.safetensors");
  const Checkpoint back = Checkpoint::Open(dir / "out.safetensors");
  EXPECT_EQ(back.stored_names(), mixed.stored_names());
  EXPECT_THAT(back, AllOf(IsIntact(),
                          IdenticalTo(mixed.With("blocks", mixed.at("blocks").Cast(DType::kF32)))));
}

TEST(WriteSafetensors, LeavesTheOldFileWhenItRefuses) {
  const TempDir dir;
  const std::string content = ReadFile(DataPath("traces/golden.safetensors"));
  const Path path = dir.Write("in.safetensors", content);
  std::filesystem::create_symlink(path, dir / "link");
  const Checkpoint in = Checkpoint::Open(path);
  const Tensor x = in.at("layers.0");
  const std::vector<std::byte> complex(16);
  const auto writing = [&](const Checkpoint& checkpoint) {
    return [checkpoint, &dir] { WriteSafetensors(checkpoint, dir / "link"); };
  };
  EXPECT_THAT(writing(in.Select("layers.0")), ThrowsWith<UsageError>("that very file"));
  EXPECT_THAT(writing(Checkpoint({{"p", MatMul(x, x.Transposed())}})),
              ThrowsWith<UsageError>("that very file"));
  EXPECT_THAT(writing(Checkpoint({{"__metadata__", Gaussian({1}, 1)}})),
              ThrowsWith<UsageError>("__metadata__"));
  EXPECT_THAT(writing(Checkpoint({{"\xff", Gaussian({1}, 1)}})), ThrowsWith<UsageError>("\\xff"));
  EXPECT_THAT(writing(Checkpoint({{"c", Tensor::FromBytes(DType::kC128, {1}, complex)}})),
              ThrowsWith<UsageError>("C128"));
  EXPECT_THAT(
      writing(TraceFile("golden.pt").Map([](double) -> double { throw UsageError("midway"); })),
      ThrowsWith<UsageError>("midway"));
  EXPECT_EQ(ReadFile(path), content);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(dir.path()), {}), 2);
}

}  // namespace
}  // namespace ckptest::test
