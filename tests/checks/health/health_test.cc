#include "ckptest/matchers/health.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "io/file.h"
#include "patients.h"
#include "support/testing.h"
#include "text/text.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf, ::testing::HasSubstr, ::testing::Not;

template <class Formula>
Tensor MatrixOf(std::int64_t rows, std::int64_t columns, const Formula& formula) {
  std::vector<float> values;
  for (std::int64_t i = 0; i < rows * columns; ++i) {
    const std::int64_t row = i / columns;
    values.push_back(static_cast<float>(formula(row, i % columns)));
  }
  return Tensor::From({rows, columns}, values);
}

class HealthOfFloats : public ::testing::TestWithParam<DType> {
 protected:
  const Tensor matrix = Gaussian({96, 64}, 1, GetParam());
};
INSTANTIATE_TEST_SUITE_P(Each, HealthOfFloats,
                         ::testing::Values(DType::kF64, DType::kF32, DType::kF16, DType::kBF16),
                         ::testing::PrintToStringParamName());

TEST_P(HealthOfFloats, FindsEachSymptomOnEveryTarget) {
  ForEachSimdTarget([&] {
    EXPECT_THAT(Just("w", matrix), LooksHealthy());
    for (const double value : {NAN, INFINITY, -INFINITY}) {
      EXPECT_THAT(Complaint(Just("w", Filled(matrix, 6143, 1, value))), HasSubstr("at [95,63]"));
    }
    EXPECT_THAT(Complaint(Just("w", Filled(matrix, 0, 6144, -0.0))), HasSubstr("is all zero"));
    EXPECT_THAT(Complaint(Just("w", Filled(matrix, 1000, 2100, 0))),
                HasSubstr("a run of 2,100 zeros from [15,40] to [48,27]"));
    EXPECT_THAT(Complaint(Just("w", Filled(matrix, 760, 18, -1000))),
                HasSubstr("18 absurd values from [11,56] to [12,9]"));
    EXPECT_THAT(Complaint(Just("w", Filled(matrix, 5000, 5, 1000))), HasSubstr("5 absurd values"));
    EXPECT_THAT(Complaint(Just("a", matrix).With("b", matrix)), HasSubstr("same bytes as a"));
  });
}

TEST(Health, ListsTheGravestFirst) {
  const Tensor matrix = Gaussian({96, 64}, 1);
  const Checkpoint sick({{"a", matrix},
                         {"b", matrix},
                         {"c", Filled(Filled(matrix, 2000, 1024, 0), 5, 4, 1e3)},
                         {"d", Filled(Filled(matrix, 70, 2, NAN), 99, 1, -INFINITY)}});
  EXPECT_EQ(Complaint(sick),
            "where 3 of 4 tensors fail"
            "\n    d  F32[96,64] has 3 non-finite values (2 NaN, 1 -inf), the first at [1,6]"
            "\n    c  F32[96,64] has 4 absurd values from [0,5] to [0,8]: 1000 where peaks of 0.08 "
            "are typical"
            "\n      it also has a run of 1,024 zeros from [31,16] to [47,15]"
            "\n    b  F32[96,64] is a duplicate, with the same bytes as a");
  EXPECT_EQ(::testing::DescribeMatcher<const Checkpoint&>(LooksHealthy(), true),
            "does not look healthy");
}

TEST(Health, NamesTheBytesOfAHoleInItsFile) {
  std::string file = ReadFile(DataPath("locks/weights.safetensors"));
  const Checkpoint sound = Checkpoint::Open(DataPath("locks/weights.safetensors")).Select("f32");
  const auto first = static_cast<float>(Values(sound.at("f32"))[1000]);
  const std::size_t offset = file.find(std::string(reinterpret_cast<const char*>(&first), 4));
  file.replace(offset, 4096, 4096, '\0');
  const TempDir dir;
  const Checkpoint holed = Checkpoint::Open(dir.Write("m.safetensors", file)).Select("f32");
  EXPECT_THAT(Complaint(holed),
              HasSubstr(detail::Cat("(bytes ", detail::Count(offset), " to ",
                                    detail::Count(offset + 4095), " of m.safetensors)")));

  const std::int64_t before = detail::FileBytesRead();
  EXPECT_THAT(sound, LooksHealthy());
  EXPECT_EQ(detail::FileBytesRead() - before, 8200 * 4) << "one pass";
}

TEST(Health, NothingPassesUnchecked) {
  EXPECT_THROW(LooksHealthy().Matches(Checkpoint(std::map<std::string, Tensor>())), UsageError);
  EXPECT_THROW(LooksHealthy().Matches(Just("w", Tensor({0, 3}, {}))), UsageError);
  EXPECT_THAT(Just("step", Tensor({}, {NAN})), Not(LooksHealthy()));
  EXPECT_THAT(Just("bn.running_var", Tensor({2}, {1, INFINITY})), Not(LooksHealthy()));
}

TEST(HealthOfZeros, AHoleIsFoundWhereverTheScanIsCut) {
  const Tensor large = Gaussian({3000, 1000}, 1, DType::kBF16);
  Tensor holed = Filled(large, (1 << 20) - 600, 1024, 0);
  EXPECT_THAT(Complaint(Just("w", holed)), HasSubstr("a run of 1,024 zeros"));
  holed = Filled(holed, 1'500'003, 1'200'000, 0);
  for (const char* count : {"1", "3"}) {
    const ScopedEnv threads("CKPTEST_THREADS", count);
    EXPECT_THAT(Complaint(Just("w", holed)),
                HasSubstr("1,200,000 zeros from [1500,3] to [2700,2]"));
  }
}

TEST(HealthOfZeros, PaddingIsNormalAndMoreIsNot) {
  const Tensor matrix = Gaussian({128, 1024}, 1);
  const auto with_zero_rows = [&](const char* name, int first, int rows) {
    return Just(name, Filled(matrix, first * 1024, rows * 1024, 0));
  };
  EXPECT_THAT(with_zero_rows("embed_tokens.weight", 0, 3), LooksHealthy());
  EXPECT_THAT(with_zero_rows("lm_head.weight", 80, 48), LooksHealthy());
  EXPECT_THAT(with_zero_rows("embed_tokens.weight", 20, 48), Not(LooksHealthy()));
  EXPECT_THAT(with_zero_rows("up.weight", 7, 1), LooksHealthy());
  EXPECT_THAT(with_zero_rows("up.weight", 120, 8), LooksHealthy());
  EXPECT_THAT(with_zero_rows("up.weight", 7, 2), Not(LooksHealthy()));
  EXPECT_THAT(with_zero_rows("up.weight", 64, 64), Not(LooksHealthy()));
  EXPECT_THAT(Just("embed_tokens.weight", Filled(matrix, 5000, 1024, 0)), Not(LooksHealthy()));
  EXPECT_THAT(Just("up.weight", Filled(matrix, 5000, 999, 0)), LooksHealthy());
  EXPECT_THAT(Just("up.weight", Filled(matrix, 5000, 1000, 0)), Not(LooksHealthy()));
  EXPECT_THAT(Just("flat", Filled(matrix.Reshaped({-1}), 5000, 1024, 0)), Not(LooksHealthy()));
}

TEST(HealthOfZeros, SomeTensorsStartAtZero) {
  const Tensor zeros = 0 * Gaussian({64, 64}, 1);
  for (const char* name : {"q.lora_B.default.weight", "experts.down_proj_bias", "attn.mask",
                           "optimizer.state.0.exp_avg_sq", "state.3.momentum_buffer"}) {
    EXPECT_THAT(Just(name, zeros).With(std::string("other.") + name, zeros), LooksHealthy())
        << name;
  }
  EXPECT_THAT(
      Just("qkv.linear_out.weight", zeros).With("qkv.linear_in.weight", Gaussian({4, 64}, 1)),
      LooksHealthy());
  EXPECT_THAT(Just("cls_token", zeros.Reshaped({1, 1, -1})), LooksHealthy());
  EXPECT_THAT(Just("qkv.bias", Filled(Gaussian({6144}, 1), 2048, 2048, 0)), LooksHealthy());
  EXPECT_THAT(Just("ids", Tensor::From({64, 64}, std::vector<int>(4096))), LooksHealthy());
  for (const char* name : {"q.lora_A.weight", "attn.linear_out.weight", "embed_tokens.weight",
                           "mask_decoder.fc.weight"}) {
    EXPECT_THAT(Just(name, zeros), Not(LooksHealthy())) << name;
  }
}

TEST(HealthOfZeros, SparsityIsNormal) {
  const std::vector<double> dense = Values(Gaussian({64, 3000}, 1));
  const auto kept = [&](auto keep) {
    return Just("w", MatrixOf(64, 3000, [&](auto row, auto column) {
                  return keep(row, column) ? dense[row * 3000 + column] : 0;
                }));
  };
  EXPECT_THAT(kept([](auto row, auto) { return row % 16 > 2; }), LooksHealthy()) << "pruned rows";
  EXPECT_THAT(kept([](auto row, auto column) { return column <= row * 40; }), LooksHealthy());
  EXPECT_THAT(kept([](auto, auto column) { return column < 1500; }), LooksHealthy());
  const Tensor pruned = Gaussian({64, 3000}, 1).Map([](double x) { return x > 0.02 ? x : 0; });
  EXPECT_THAT(Just("w", Filled(pruned, 100, 5000, 0)), LooksHealthy());
}

TEST(HealthOfMasks, AreNormalWhateverTheirName) {
  for (const double masked : {-INFINITY, -1e4F, -3.4e38F, 1.0F}) {
    const Tensor mask =
        MatrixOf(4, 3000, [&](auto row, auto column) { return column > row * 600 ? masked : 0; });
    EXPECT_THAT(Just("h.0.attn.b", mask).With("h.1.attn.b", mask), LooksHealthy()) << masked;
    EXPECT_THAT(Just("attn.mask", Filled(mask, 9, 1, NAN)), Not(LooksHealthy()));
  }
  const Tensor overflowed = Filled(Gaussian({64, 64}, 1), 0, 2000, -INFINITY);
  EXPECT_THAT(Just("attn.alibi", overflowed), LooksHealthy());
  EXPECT_THAT(Just("attn.weight", overflowed), Not(LooksHealthy()));
  EXPECT_THAT(Just("fc.bias", Tensor({4}, {0, 0, -INFINITY, 0})), Not(LooksHealthy()));
}

TEST(HealthOfMasks, SinusoidalTablesAreNormal) {
  const Tensor table = MatrixOf(16, 4096, [](double position, auto column) {
    const double angle = position * std::pow(1e-4, static_cast<double>(column % 2048) / 2048);
    return column < 2048 ? std::sin(angle) : std::cos(angle);
  });
  for (const std::string name : {"embed_positions.weight", "rotary.sin_cached"}) {
    EXPECT_THAT(Just("0." + name, table).With("1." + name, table), LooksHealthy());
  }
}

TEST(HealthOfSizes, OutliersAreNormalAndGarbageIsNot) {
  const Tensor matrix = Gaussian({96, 256}, 1);
  EXPECT_THAT(Just("w", Filled(matrix, 256, 256, 25)), LooksHealthy()) << "a loud channel";
  EXPECT_THAT(Just("w", Filled(matrix, 9, 3, 1000)), LooksHealthy());
  EXPECT_THAT(Just("w", 1e5 * matrix), LooksHealthy());
  EXPECT_THAT(Just("w", Filled(1e-20 * matrix, 0, 999, 1)), LooksHealthy()) << "mostly dead";
  EXPECT_THAT(Just("w", Filled(matrix, 9, 4, 100)), Not(LooksHealthy()));
  EXPECT_THAT(Just("w", Filled(50 * matrix, 9, 18, 1000)), Not(LooksHealthy()));
  EXPECT_THAT(Complaint(Just("w", Filled(matrix, 9, 1, 3e36))),
              HasSubstr("1 absurd value at [0,9]: 3e+36"));
  EXPECT_THAT(Just("fc.bias", Filled(Gaussian({200}, 1), 90, 18, 1e3)), Not(LooksHealthy()));
  EXPECT_THAT(Just("w", Filled(matrix.Cast(DType::kF64), 9, 1, 1e300)), Not(LooksHealthy()));
}

TEST(HealthOfTwins, TiesAndCopiesAreNormal) {
  const Tensor matrix = Gaussian({96, 64}, 1);
  const auto both = [&](const char* a, const char* b) { return Just(a, matrix).With(b, matrix); };
  EXPECT_THAT(both("model.embed_tokens.weight", "lm_head.weight"), LooksHealthy());
  EXPECT_THAT(both("token_embd.weight", "output.weight"), LooksHealthy());
  EXPECT_THAT(both("shared.weight", "decoder.embed_tokens.weight"), LooksHealthy());
  EXPECT_THAT(both("word_embeddings.weight", "vocab_projector.weight"), LooksHealthy());
  EXPECT_THAT(both("wte.weight", "final.weight"), LooksHealthy());
  EXPECT_THAT(both("model.fc.weight", "model_ema.fc.weight"), LooksHealthy());
  EXPECT_THAT(both("wte.weight", "h.0.fc.weight"), Not(LooksHealthy()));
  EXPECT_THAT(both("experts.0.up.weight", "experts.8.up.weight"), Not(LooksHealthy()));
  EXPECT_THAT(Just("a", matrix).With("b", Filled(matrix, 3000, 1, 0.5)), LooksHealthy());
}

TEST(HealthOfTwins, SharedStorageIsATieAndACopyIsNot) {
  const Checkpoint layers = Checkpoint::Open(DataPath("health/shared_layers.pt"));
  EXPECT_THAT(layers.Except("copied.*"), LooksHealthy());
  EXPECT_THAT(Complaint(layers), AllOf(HasSubstr("1 of 3"), HasSubstr("as copied.weight")));
}

TEST(HealthOfTwins, OneStoredTensorUnderTwoNamesOfAViewIsADuplicate) {
  const Checkpoint stored = Checkpoint::Open(DataPath("locks/weights.safetensors")).Select("bf16");
  EXPECT_THAT(stored.With("copy", stored.at("bf16")), Not(LooksHealthy()));
}

TEST(HealthOfExperts, EachIsJudgedByItself) {
  std::vector<Tensor> experts;
  for (const int seed : {0, 1, 2, 0, 4, 1}) experts.push_back(Gaussian({601, 333}, seed));
  const Tensor stack = JoinRows(1, experts).Reshaped({6, 601, 333});
  EXPECT_THAT(Just("w", stack.Slice(0, 0, 3)), LooksHealthy());
  EXPECT_THAT(Complaint(Just("w", Filled(stack, 2 * 601 * 333, 601 * 333, 0))),
              AllOf(HasSubstr("is all zero in expert 2"), HasSubstr("bytes: 3 = 0, 5 = 1")));
}

// Four experts of 8 rows, in blocks of an F16 scale and 32 bytes.
class HealthOfBlocks : public ::testing::Test {
 protected:
  static constexpr int kBlockBytes = 34;
  static constexpr int kExpertBytes = 64 * kBlockBytes;

  HealthOfBlocks() {
    for (int block = 0; block < 256; ++block) SetScale(block, 0x1000 + block);
  }

  void SetScale(int block, std::uint16_t bits) {
    std::memcpy(&bytes[block * kBlockBytes], &bits, 2);
  }
  Checkpoint Model() const {
    return Just("ffn_up_exps", Tensor::FromBytes(DType::kQ8_0, {4, 8, 256}, bytes));
  }

  std::vector<std::byte> bytes = RandomBytes(4 * kExpertBytes, 1);
};

TEST_F(HealthOfBlocks, ScalesMayBeNegativeZeroOrSubnormal) {
  SetScale(1, 0x9000);
  SetScale(2, 0);
  SetScale(3, 1);
  EXPECT_THAT(Model(), LooksHealthy());
}

TEST_F(HealthOfBlocks, ANonFiniteScale) {
  SetScale(70, 0x7E00);
  EXPECT_THAT(Complaint(Model()), HasSubstr("field d: 1 of 256 non-finite, in expert 1"));
}

TEST_F(HealthOfBlocks, AnAbsurdScale) {
  SetScale(70, 0x7000);
  EXPECT_THAT(Complaint(Model()), HasSubstr("absurd values from [1,0,192] to [1,0,223]"));
}

TEST_F(HealthOfBlocks, AHole) {
  std::memset(&bytes[100], 0, 1500);
  EXPECT_THAT(Complaint(Model()), HasSubstr("a run of 1,440 zeros"));
}

TEST_F(HealthOfBlocks, ZeroedAndDuplicatedExperts) {
  std::memset(&bytes[kExpertBytes], 0, kExpertBytes);
  std::memcpy(&bytes[3 * kExpertBytes], bytes.data(), kExpertBytes);
  EXPECT_THAT(Complaint(Model()), AllOf(HasSubstr("all zero in expert 1"), HasSubstr("3 = 0")));
}

class HealthOfCompanions : public ::testing::Test {
 protected:
  static Checkpoint Experts(const std::string& payload, DType dtype,
                            const std::vector<std::string>& scales) {
    std::map<std::string, Tensor> tensors;
    for (const int i : {0, 1, 2}) {
      const std::string stem = "experts." + std::to_string(i) + ".up.";
      tensors[stem + payload] = dtype == DType::kI32
                                    ? Tensor::FromBytes(dtype, {8, 32}, RandomBytes(1024, i))
                                    : Gaussian({32, 32}, i, dtype, 50);
      for (const std::string& scale : scales) tensors[stem + scale] = Tensor({1}, {0.25});
    }
    return Checkpoint(tensors);
  }

  const Checkpoint fp8 = Experts("weight", DType::kF8_E4M3, {"weight_scale", "input_scale"});
  const Checkpoint gptq = Experts("qweight", DType::kI32, {"scales"});
};

TEST_F(HealthOfCompanions, AWeightLacksTheScaleThatItsSiblingsHave) {
  EXPECT_THAT(fp8, LooksHealthy());
  EXPECT_THAT(gptq, LooksHealthy());
  EXPECT_EQ(Complaint(fp8.Except("experts.1.up.weight_scale")),
            "where 1 of 8 tensors fails\n    experts.1.up.weight  F8_E4M3[32,32] has no scale "
            "experts.1.up.weight_scale, though experts.0.up.weight has one");
  EXPECT_THAT(Complaint(fp8.Except("*2.up.input_scale")), HasSubstr("experts.2.up.input_scale"));
  EXPECT_THAT(Complaint(gptq.Except("*0.up.scales")), HasSubstr("no scale experts.0.up.scales"));
}

TEST_F(HealthOfCompanions, UnscaledWeightsAreNormal) {
  EXPECT_THAT(fp8.Select("*.weight"), LooksHealthy());
  EXPECT_THAT(fp8.With("lm_head.weight", Gaussian({32, 32}, 9, DType::kBF16)), LooksHealthy());
}

TEST_F(HealthOfCompanions, PayloadsAndScalesAreExaminedToo) {
  const std::string name = "experts.1.up.qweight";
  EXPECT_THAT(gptq.With(name, gptq.at("experts.0.up.qweight")), Not(LooksHealthy()));
  EXPECT_THAT(gptq.With(name, Tensor::From({8, 32}, std::vector<int>(256))), Not(LooksHealthy()));
  EXPECT_THAT(gptq.With("experts.1.up.scales", Tensor({1}, {NAN})), Not(LooksHealthy()));

  const Checkpoint mxfp4(
      {{"w_blocks", Tensor::FromBytes(DType::kU8, {2, 1, 16}, RandomBytes(32, 1))},
       {"w_scales", Tensor::From({2, 1}, std::vector<std::uint8_t>{120, 255})}});
  EXPECT_THAT(Complaint(mxfp4), HasSubstr("w_scales  U8[2,1] scales: 1 of 2 non-finite"));
}

}  // namespace
}  // namespace ckptest::test
