#include "ckptest/eigen.h"

#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::ElementsAre;

TEST(ToEigen, KeepsRowsAndColumns) {
  const Tensor tensor = Tensor::From({2, 3}, std::vector<int>{1, 2, 3, 4, 5, 6});
  const Eigen::MatrixXd matrix = ToEigen(tensor);
  ASSERT_EQ(matrix.rows(), 2);
  ASSERT_EQ(matrix.cols(), 3);
  EXPECT_EQ(matrix(0, 2), 3);
  EXPECT_EQ(matrix(1, 0), 4);
  EXPECT_EQ(Values(FromEigen(matrix)), Values(tensor));
}

TEST(ToEigen, TakesVectorsScalarsAndEmptyMatrices) {
  EXPECT_EQ(FromEigen(ToEigen(Tensor({3}, {1, 2, 3}))).shape(), (Shape{3, 1}));
  EXPECT_EQ(ToEigen(Tensor({}, {7}))(0, 0), 7);
  EXPECT_EQ(FromEigen(ToEigen(Tensor({0, 4}, {}))).shape(), (Shape{0, 4}));
}

TEST(ToEigen, RefusesWhatIsNoRealMatrix) {
  EXPECT_THAT(
      [] {
        ToEigen(Tensor({1, 2, 1}, {1, 2}));
      },
      ThrowsWith<UsageError>("[1,2,1]", "Reshaped"));
  const std::byte complex[8] = {};
  EXPECT_THAT(
      [&] {
        ToEigen(Tensor::FromBytes(DType::kC64, {1, 1}, complex));
      },
      ThrowsWith<UsageError>("C64"));
}

TEST(FromEigen, TakesAnyDenseExpression) {
  Eigen::Matrix2f matrix;
  matrix << 1, 2, 3, 4;
  EXPECT_THAT(Values(FromEigen(matrix)), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(Values(FromEigen(matrix.transpose().array() + 1)), ElementsAre(2, 4, 3, 5));
  EXPECT_THAT(Values(FromEigen(matrix * matrix)), ElementsAre(7, 10, 15, 22));
  EXPECT_EQ(FromEigen(matrix.row(1)).shape(), (Shape{1, 2}));
  EXPECT_THAT(Values(FromEigen(Eigen::Vector2d(5, 6).asDiagonal())), ElementsAre(5, 0, 0, 6));
}

}  // namespace
}  // namespace ckptest::test
