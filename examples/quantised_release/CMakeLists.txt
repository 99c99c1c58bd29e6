# Holds a quantised GGUF file against the Hugging Face model that it came from. For a release of
# your own, set RELEASE_DIR to a folder with model.gguf and source/ (links will do).
cmake_minimum_required(VERSION 3.22)
project(quantised_release CXX)

if(NOT TARGET ckptest::ckptest)
  find_package(ckptest REQUIRED)
endif()
set(RELEASE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/data" CACHE PATH "Holds model.gguf and source/")

add_executable(quantised_release release_test.cc)
target_link_libraries(quantised_release PRIVATE ckptest::ckptest GTest::gmock_main)

enable_testing()
ckptest_discover_tests(quantised_release
  TEST_PREFIX quantised_release.
  PROPERTIES ENVIRONMENT "CKPTEST_ROOT=${RELEASE_DIR}")
