cmake_minimum_required(VERSION 3.22)
project(demo LANGUAGES CXX)

if(NOT TARGET ckptest::ckptest)
  find_package(ckptest REQUIRED)
endif()

enable_testing()
add_executable(demo demo_test.cc)
target_link_libraries(demo PRIVATE ckptest::ckptest GTest::gmock_main)
cmake_path(SET samples NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../quantised_release/data")
target_compile_definitions(demo PRIVATE DEMO_SAMPLES="${samples}")
ckptest_discover_tests(demo TEST_FILTER "-*DeliberateFailure")
