cmake_minimum_required(VERSION 3.22)
project(release_gate LANGUAGES C CXX)

if(NOT TARGET ckptest::ckptest)
  find_package(ckptest REQUIRED)
endif()

enable_testing()
add_executable(release_gate release_gate_test.cc)
target_link_libraries(release_gate PRIVATE ckptest::ckptest GTest::gmock_main)

# Each case, and so each part of the split contract, becomes a ctest test of its own.
ckptest_discover_tests(release_gate
  TEST_PREFIX release_gate.
  PROPERTIES ENVIRONMENT "CKPTEST_ROOT=${CMAKE_CURRENT_SOURCE_DIR}/data")
