// ckptest::matchers brings GoogleMock, Eigen and nlohmann/json.
#include <ckptest/eigen.h>
#include <ckptest/json.h>
#include <ckptest/matchers.h>

TEST(MatchersTarget, BringsItsDependencies) {
  EXPECT_THAT(ckptest::FromEigen(Eigen::Matrix2d::Zero()), ckptest::AllZero());
  EXPECT_THAT(nlohmann::json({{"layers", 2}}), ckptest::JsonAt<int>("/layers", 2));
}
