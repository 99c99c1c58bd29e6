cmake_minimum_required(VERSION 3.22)
project(optimizer_preflight LANGUAGES CXX)

if(NOT TARGET ckptest::ckptest)
  find_package(ckptest REQUIRED)
endif()
enable_testing()

add_executable(optimizer_preflight preflight_test.cc)
target_link_libraries(optimizer_preflight PRIVATE ckptest::ckptest GTest::gmock_main)
ckptest_discover_tests(optimizer_preflight
  PROPERTIES ENVIRONMENT "CKPTEST_ROOT=${CMAKE_CURRENT_SOURCE_DIR}/data")
