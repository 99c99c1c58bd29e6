// Results do not depend on how tensors are laid out in files, or on the threads that read them.
#include <rapidcheck.h>
#include <sys/resource.h>

#include <map>

#include "checks/intact/check.h"
#include "ckptest/compare.h"
#include "ckptest/digest.h"
#include "ckptest/summary.h"
#include "dtypes/dtype_table.h"
#include "support/file_builders.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using detail::Cat;

std::string StoredBytes(const Tensor& tensor) {
  const detail::Bytes& bytes = detail::BytesOf(tensor);
  return detail::ReadString(*bytes, 0, bytes->size());
}

// Deals the tensors out to the shards in turn.
Path WriteShards(const TempDir& dir, const Checkpoint& checkpoint, std::size_t shards) {
  const std::vector<std::string> names = checkpoint.names();
  std::vector<std::string> weight_map;
  for (std::size_t shard = 0; shard < shards; ++shard) {
    const std::string file = Cat("model-", shard + 1, "-of-", shards, ".safetensors");
    std::vector<std::string> entries;
    std::string payload;
    for (std::size_t i = shard; i < names.size(); i += shards) {
      const Tensor tensor = checkpoint.at(names[i]);
      const std::int64_t begin = std::ssize(payload);
      payload += StoredBytes(tensor);
      entries.push_back(SafetensorsEntryText(names[i], detail::ShapeText(tensor.shape()), begin,
                                             std::ssize(payload), Name(tensor.dtype())));
      weight_map.push_back(Cat('"', names[i], "\":\"", file, '"'));
    }
    dir.Write(file, SafetensorsFile(entries, payload));
  }
  return dir.Write("model.safetensors.index.json",
                   Cat(R"({"weight_map":{)", detail::Join(weight_map, ","), "}}"));
}

Path WriteGguf(const TempDir& dir, const Checkpoint& checkpoint) {
  std::vector<std::string> tensors;
  std::string payload;
  for (const std::string& name : checkpoint.names()) {
    const Tensor tensor = checkpoint.at(name);
    const Shape shape = tensor.shape();
    tensors.push_back(GgufTensor(name, {shape.rbegin(), shape.rend()},
                                 detail::Info(tensor.dtype()).ggml_id, payload.size()));
    payload += StoredBytes(tensor);
    payload += Zeros(-payload.size() % 32);
  }
  return dir.Write("model.gguf", GgufFile({}, tensors, payload));
}

// Every figure, to the last bit.
std::string Figures(const Checkpoint& checkpoint, const Checkpoint& reference) {
  const Summary summary = Summarize(checkpoint);
  const Distance distance = Compare(checkpoint, reference).pooled.value();
  std::string text = Sha256(checkpoint);
  for (const double figure : {summary.min, summary.max, summary.l2_norm, distance.relerr,
                              distance.cos, distance.max_abs}) {
    text += ' ' + detail::Exact(figure);
  }
  return text;
}

Checkpoint GaussianCheckpoint(const std::vector<Shape>& shapes, std::uint64_t seed) {
  constexpr DType kDTypes[] = {DType::kBF16, DType::kF32, DType::kF16, DType::kF64};
  std::map<std::string, Tensor> tensors;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    tensors[Cat("w", i)] = Gaussian(shapes[i], seed + i, kDTypes[i % 4]);
  }
  return Checkpoint(std::move(tensors));
}

TEST(Layouts, NeitherShardsNorFormatNorThreadsChangeAResult) {
  EXPECT_TRUE(rc::check([] {
    std::vector<Shape> shapes(*rc::gen::inRange(1, 7));
    for (Shape& shape : shapes) shape = {*rc::gen::inRange(1, 9), *rc::gen::inRange(1, 700)};
    const Checkpoint in_memory = GaussianCheckpoint(shapes, 1);
    const Checkpoint reference = GaussianCheckpoint(shapes, 100);
    const std::string expected = Figures(in_memory, reference);

    const ScopedEnv threads("CKPTEST_THREADS", std::to_string(*rc::gen::inRange(1, 5)));
    const TempDir dir;
    const Path index =
        WriteShards(dir, in_memory, *rc::gen::inRange<std::size_t>(1, shapes.size() + 1));
    RC_ASSERT(Figures(Checkpoint::Open(index), reference) == expected);
    RC_ASSERT(Figures(Checkpoint::Open(WriteGguf(dir, in_memory)), reference) == expected);
  }));
}

TEST(Layouts, RealWritersOfTheSameTensorsGiveTheSameResults) {
  const Checkpoint whole = Checkpoint::Open(DataPath("safetensors/layers.safetensors"));
  const Checkpoint reference = whole.Cast(DType::kBF16);
  for (const char* other :
       {"safetensors/sharded", "safetensors/sharded_bin", "gguf/layers.gguf", "gguf/split"}) {
    EXPECT_EQ(Figures(Checkpoint::Open(DataPath(other)), reference), Figures(whole, reference));
  }
}

TEST(Layouts, AnIndexMayNotNameATensorTwice) {
  const TempDir dir;
  const Path index = WriteShards(dir, GaussianCheckpoint({{2}, {2}}, 1), 2);
  const std::string text = ReadFile(index);
  const std::size_t first = text.rfind('{') + 1;
  dir.Write(index, std::string(text).insert(first, text, first, text.find(',') + 1 - first));
  EXPECT_THAT(Refusal(index), ::testing::HasSubstr("duplicate key"));
}

TEST(LayoutsDeathTest, TwoHundredShardsNeedFewDescriptorsOnManyThreads) {
  const ScopedEnv threads("CKPTEST_THREADS", "64");
  const Checkpoint in_memory = GaussianCheckpoint(std::vector<Shape>(200, {3, 6000}), 1);
  const TempDir dir;
  WriteShards(dir, in_memory, 200);
  const auto compare_under_limit = [&] {
    const rlimit limit = {32, 32};
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0) return false;
    const Checkpoint first = Checkpoint::Open(dir.path());
    const Checkpoint second = Checkpoint::Open(dir.path());
    return Compare(first, second).Count(Relation::kIdentical) == 200 &&
           Sha256(first) == Sha256(in_memory) && detail::Judge(detail::IntactCheck(), first).holds;
  };
  EXPECT_EXIT(std::_Exit(compare_under_limit() ? 0 : 1), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace ckptest::test
