// dtype.h, error.h, tensor.h, checkpoint.h, layout.h and eigen.h.
#include <ckptest/eigen.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>
#include <span>
#include <stdexcept>
#include <thread>

#include "support.h"

namespace {

static_assert(std::derived_from<Error, std::runtime_error>);
static_assert(std::derived_from<ArtifactError, Error> && std::derived_from<UsageError, Error>);
static_assert(std::same_as<Shape, std::vector<std::int64_t>>);
static_assert(std::same_as<Path, std::filesystem::path>);
static_assert(std::copyable<Tensor> && std::copyable<Checkpoint>);
static_assert(AreOfType<std::int64_t>(&OpenOptions::max_header_bytes, &OpenOptions::max_tensors,
                                      &OpenOptions::max_rank, &OpenOptions::max_nesting,
                                      &OpenOptions::max_expansion));

TEST(Errors, AreMadeFromText) {
  EXPECT_STREQ(Error("a").what(), "a");
  EXPECT_STREQ(ArtifactError(std::string("b")).what(), "b");
  EXPECT_STREQ(UsageError("c").what(), "c");
}

TEST(DTypes, KeepTheirValuesAndNames) {
  using enum DType;
  // clang-format off
  const std::vector<DType> dtypes = {
      kUnknown, kF64, kF32, kF16, kBF16, kF8_E4M3, kF8_E5M2, kF8_E4M3FNUZ, kF8_E5M2FNUZ,
      kF8_E8M0, kF6_E2M3, kF6_E3M2, kF4, kC32, kC64, kC128, kI64, kI32, kI16, kI8, kU64, kU32,
      kU16, kU8, kBOOL, kQ1_0, kQ2_0, kQ4_0, kQ4_1, kQ5_0, kQ5_1, kQ8_0, kQ8_1, kQ2_K, kQ3_K,
      kQ4_K, kQ5_K, kQ6_K, kQ8_K, kIQ1_S, kIQ1_M, kIQ2_XXS, kIQ2_XS, kIQ2_S, kIQ3_XXS, kIQ3_S,
      kIQ4_NL, kIQ4_XS, kTQ1_0, kTQ2_0, kMXFP4, kNVFP4};
  const std::vector<std::string> names = {
      "UNKNOWN", "F64", "F32", "F16", "BF16", "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ",
      "F8_E5M2FNUZ", "F8_E8M0", "F6_E2M3", "F6_E3M2", "F4", "C32", "C64", "C128", "I64", "I32",
      "I16", "I8", "U64", "U32", "U16", "U8", "BOOL", "Q1_0", "Q2_0", "Q4_0", "Q4_1", "Q5_0",
      "Q5_1", "Q8_0", "Q8_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "Q8_K", "IQ1_S", "IQ1_M",
      "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ4_NL", "IQ4_XS", "TQ1_0", "TQ2_0",
      "MXFP4", "NVFP4"};
  // clang-format on
  for (std::size_t i = 0; i < dtypes.size(); ++i) {
    EXPECT_EQ(static_cast<std::size_t>(dtypes[i]), i);
    EXPECT_EQ(Name(dtypes[i]), names.at(i));
    EXPECT_EQ(PrintToString(dtypes[i]), names[i]);
    if (i > 0) EXPECT_EQ(ParseDType(names[i]), dtypes[i]);
  }
  EXPECT_EQ(ParseDType("q4_k"), kQ4_K);
  EXPECT_THROW(ParseDType("no such type"), UsageError);
}

TEST(Tensors, AreMadeFromValues) {
  EXPECT_THROW(Tensor().shape(), UsageError);
  const Tensor matrix({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(matrix.dtype(), DType::kF64);
  EXPECT_EQ(matrix.shape(), Shape({2, 3}));
  EXPECT_EQ(matrix.size(), 6);
  EXPECT_THAT(PrintToString(matrix), HasSubstr("F64"));
  EXPECT_EQ(Tensor({}, {7}).item(), 7);
  EXPECT_THROW(matrix.item(), UsageError);

  const float floats[] = {1, 2};
  EXPECT_EQ(Tensor::From({2}, floats).dtype(), DType::kF32);
  EXPECT_EQ(Tensor::From({2}, {1, 2}).dtype(), DType::kF64);
  EXPECT_EQ(Tensor::From({2}, std::vector<bool>{true, false}).dtype(), DType::kBOOL);
  EXPECT_EQ(Tensor::From({2}, std::array<std::int16_t, 2>{1, 2}).dtype(), DType::kI16);
  EXPECT_EQ(Tensor::From({2}, std::vector<std::uint64_t>{1, 2}).dtype(), DType::kU64);
}

TEST(Tensors, CopyOrBorrowBytes) {
  std::array<float, 2> floats = {1, 2};
  const Tensor copied = Tensor::FromBytes(DType::kF32, {2}, std::as_bytes(std::span(floats)));
  const Tensor borrowed = Tensor::Borrow(DType::kC64, {1}, std::as_bytes(std::span(floats)));
  floats[0] = 3;
  EXPECT_THAT(ValuesOf(copied), ElementsAre(1, 2));
  EXPECT_THAT(ValuesOf(borrowed), ElementsAre(3, 2));
}

TEST(Tensors, AreReadIntoAnySpanOfDoubles) {
  const Tensor tensor = Vector({1, 2, 3, 4});
  double out[2] = {};
  tensor.Read(1, out);
  EXPECT_THAT(out, ElementsAre(2, 3));
  tensor.Read(3, {out, 1});
  tensor.Read(0, std::span<double>(out).last(1));
  EXPECT_THAT(out, ElementsAre(4, 1));
  EXPECT_THROW(tensor.Read(3, out), UsageError);
}

TEST(Tensors, HaveViews) {
  const Tensor matrix({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(ValuesOf(matrix.Transposed()), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(ValuesOf(matrix.Permuted({1, 0})), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_EQ(matrix.Reshaped({-1, 2}).shape(), Shape({3, 2}));
  EXPECT_THAT(ValuesOf(matrix.Slice(-1, 1, 3)), ElementsAre(2, 3, 5, 6));
  EXPECT_EQ(Vector({257}).Cast(DType::kBF16).item(), 256);
  EXPECT_EQ(Vector({3}).Map([](double x) { return x * x; }).item(), 9);

  const std::vector<Tensor> parts = matrix.Reshaped({6, 1}).SplitRows(2, {2, 1});
  EXPECT_THAT(ValuesOf(parts.at(0)), ElementsAre(1, 2, 4, 5));
  EXPECT_THAT(ValuesOf(JoinRows(2, {parts[1], parts[0]})), ElementsAre(3, 1, 2, 6, 4, 5));
}

TEST(Tensors, HaveArithmetic) {
  const Tensor a = Vector({1, 2}), b = Vector({10, 20});
  EXPECT_THAT(ValuesOf(-a + 2 * b - a * 0.5), ElementsAre(18.5, 37));
  EXPECT_EQ(MatMul(a.Reshaped({1, 2}), b.Reshaped({2, 1})).item(), 50);
  EXPECT_THROW(a + Vector({1}), UsageError);
}

TEST(Checkpoints, Open) {
  const Checkpoint saved = Checkpoint::Open(DATA_FOLDER "/state_dict.pt");
  EXPECT_EQ(saved.names(), (std::vector<std::string>{"bias", "weight"}));
  EXPECT_EQ(Checkpoint::Open(DataFile("state_dict.pt").string(), {}).names(), saved.names());
  EXPECT_TRUE(saved.contains("bias"));
  EXPECT_FALSE(saved.contains("other"));
  EXPECT_EQ(saved.at("weight").shape(), Shape({2, 3}));
  EXPECT_THAT(PrintToString(saved), HasSubstr("state_dict.pt"));
  EXPECT_THROW(saved.at("other"), UsageError);
  EXPECT_THROW(Checkpoint().names(), UsageError);
  EXPECT_THROW(Checkpoint::Open(DataFile("absent")), ArtifactError);
}

TEST(Checkpoints, OpenWithinLimits) {
  const OpenOptions defaults;
  EXPECT_EQ(defaults.max_header_bytes, 256 << 20);
  EXPECT_EQ(defaults.max_tensors, 4'000'000);
  EXPECT_EQ(defaults.max_rank, 32);
  EXPECT_EQ(defaults.max_nesting, 256);
  EXPECT_EQ(defaults.max_expansion, 2048);

  const Path path = DataFile("expanded.pt");
  const OpenOptions enough = {.max_header_bytes = 10'000,
                              .max_tensors = 2,
                              .max_rank = 2,
                              .max_nesting = 20,
                              .max_expansion = 1000};
  EXPECT_EQ(Checkpoint::Open(path, enough).names().size(), 2U);
  EXPECT_THROW(Checkpoint::Open(path, {.max_header_bytes = 10}), ArtifactError);
  EXPECT_THROW(Checkpoint::Open(path, {.max_tensors = 1}), ArtifactError);
  EXPECT_THROW(Checkpoint::Open(path, {.max_rank = 1}), ArtifactError);
  EXPECT_THROW(Checkpoint::Open(path, {.max_nesting = 1}), ArtifactError);
  EXPECT_THROW(Checkpoint::Open(path, {.max_expansion = 2}), ArtifactError);
}

// Checkpoints and locks have the same views. Each way of writing the argument must stay
// unambiguous.
template <class Named>
void ExpectViewsOnNames(const Named& all) {
  const std::string glob = "a.?";
  EXPECT_THAT(all.Under("a.").names(), ElementsAre("x", "y"));
  EXPECT_THAT(all.Select("b*").names(), ElementsAre("b"));
  EXPECT_THAT(all.Select(glob).names(), ElementsAre("a.x", "a.y"));
  EXPECT_THAT(all.Select({"b"}).names(), ElementsAre("b"));
  EXPECT_THAT(all.Select({"b", "*x"}).names(), ElementsAre("a.x", "b"));
  EXPECT_THAT(all.Select({glob, glob}).names(), ElementsAre("a.x", "a.y"));
  EXPECT_THAT(all.Except("b*").names(), ElementsAre("a.x", "a.y"));
  EXPECT_THAT(all.Except(glob).names(), ElementsAre("b"));
  EXPECT_THAT(all.Except({"b"}).names(), ElementsAre("a.x", "a.y"));
  EXPECT_THAT(all.Except({"b", "*x"}).names(), ElementsAre("a.y"));
  EXPECT_THAT(all.Except({glob, glob}).names(), ElementsAre("b"));
  EXPECT_THAT(all.StripPrefixes({"c.", "a."}).names(), ElementsAre("b", "x", "y"));
  EXPECT_THAT(all.Renamed([](const std::string& name) { return name + "2"; }).names(),
              ElementsAre("a.x2", "a.y2", "b2"));
  EXPECT_THAT(all.SharedWith(all.Select("b")).names(), ElementsAre("b"));
  EXPECT_THAT(all.SharedWith(Single({1}).With("b", Vector({1}))).names(), ElementsAre("b"));
  EXPECT_THROW(all.Select("nothing"), UsageError);
  EXPECT_THROW(all.Renamed([](const std::string&) { return "same"; }), UsageError);
}

TEST(Checkpoints, HaveViewsOnNamesAsLocksDo) {
  const Checkpoint all({{"a.x", Vector({1})}, {"a.y", Vector({2})}, {"b", Vector({3})}});
  ExpectViewsOnNames(all);
  ExpectViewsOnNames(Lock::Of(all));
}

TEST(Checkpoints, HaveViewsOnValues) {
  const Checkpoint a = Single({3}), b = Single({10});
  EXPECT_EQ(a.With("w", Vector({4})).at("w").item(), 4);
  EXPECT_EQ(a.Cast(DType::kF16).at("w").dtype(), DType::kF16);
  EXPECT_EQ(a.Map([](double x) { return x * x; }).at("w").item(), 9);
  EXPECT_EQ(a.MapTensors([](const std::string&, const Tensor& t) { return -t; }).at("w").item(),
            -3);
  EXPECT_EQ((-a + 2 * b - a * 0.5).at("w").item(), 15.5);
  EXPECT_THROW(a + LlamaSource(), UsageError);
}

TEST(Layout, UndoesTheConverter) {
  EXPECT_EQ(InHuggingFaceLayout(LlamaGguf()).names(), LlamaSource().names());
  EXPECT_THROW(InHuggingFaceLayout(Single({1})), UsageError);
}

TEST(EigenMatrices, CrossBothWays) {
  const Eigen::MatrixXd matrix = ToEigen(Tensor({2, 2}, {1, 2, 3, 4}));
  EXPECT_EQ(matrix(0, 1), 2);
  EXPECT_THAT(ValuesOf(FromEigen(matrix)), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(ValuesOf(FromEigen(matrix.array() * 2)), ElementsAre(2, 4, 6, 8));
  EXPECT_THAT(ValuesOf(FromEigen(Eigen::Vector2d(1, 2).asDiagonal())), ElementsAre(1, 0, 0, 2));
  EXPECT_THROW(ToEigen(Tensor({1, 1, 1}, {1})), UsageError);
}

TEST(Threads, AreSetByTheEnvironment) {
  std::mutex mutex;
  std::set<std::thread::id> seen;
  const Tensor watched = Vector(std::vector<double>(1 << 21)).Map([&](double x) {
    const std::lock_guard lock(mutex);
    seen.insert(std::this_thread::get_id());
    return x;
  });
  setenv("CKPTEST_THREADS", "1", 1);
  EXPECT_EQ(Summarize(watched).zeros, 1 << 21);
  EXPECT_EQ(seen.size(), 1U);
  setenv("CKPTEST_THREADS", "many", 1);
  EXPECT_THROW(Summarize(watched), UsageError);
  unsetenv("CKPTEST_THREADS");
}

}  // namespace
