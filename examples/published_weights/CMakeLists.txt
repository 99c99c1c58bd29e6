cmake_minimum_required(VERSION 3.22)
project(published_weights C CXX)

if(NOT TARGET ckptest::ckptest)
  find_package(ckptest REQUIRED COMPONENTS torch)
  enable_testing()
elseif(NOT TARGET ckptest::torch)
  return()
endif()

add_executable(published_weights_test published_weights_test.cc)
target_link_libraries(published_weights_test PRIVATE
  ckptest::ckptest ckptest::torch GTest::gmock_main)

ckptest_discover_tests(published_weights_test TEST_PREFIX published_weights.
  PROPERTIES ENVIRONMENT "CKPTEST_ROOT=${CMAKE_CURRENT_SOURCE_DIR}/data")

# A project of your own needs nothing below. It shows what a checkout without the artifacts gives.
set(no_artifacts "CKPTEST_ROOT=${CMAKE_CURRENT_BINARY_DIR}/no-artifacts")
add_test(NAME published_weights.skips_without_artifacts COMMAND published_weights_test)
set_tests_properties(published_weights.skips_without_artifacts PROPERTIES
  ENVIRONMENT "${no_artifacts};CKPTEST_IF_ABSENT="
  PASS_REGULAR_EXPRESSION "PASSED  . 0 tests.*SKIPPED . 8 tests"
  FAIL_REGULAR_EXPRESSION "FAILED")
add_test(NAME published_weights.fails_without_artifacts_if_told COMMAND published_weights_test)
set_tests_properties(published_weights.fails_without_artifacts_if_told PROPERTIES
  ENVIRONMENT "${no_artifacts};CKPTEST_IF_ABSENT=fail"
  PASS_REGULAR_EXPRESSION "manifest.json: absent.* 8 FAILED TESTS"
  FAIL_REGULAR_EXPRESSION "SKIPPED")
