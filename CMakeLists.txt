cmake_minimum_required(VERSION 3.22)
project(ckptest
  VERSION 0.1.0
  DESCRIPTION "GoogleTest matchers and fixtures for ML checkpoints"
  LANGUAGES C CXX)

include(GNUInstallDirs)
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, the examples and the code in the docs" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
endif()
set(CKPTEST_TORCH AUTO CACHE STRING "Build ckptest::torch: ON, OFF, or AUTO if libtorch is found")
set(CKPTEST_REMOTE AUTO CACHE STRING "Read hf:// and http(s)://: ON, OFF, or AUTO if libcurl is found")
option(CKPTEST_CLI "Build the ckptest command" ${PROJECT_IS_TOP_LEVEL})
option(CKPTEST_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})
option(CKPTEST_UNITY_BUILD "Compile each folder as one file: several times faster from clean" ON)
option(CKPTEST_WERROR "Treat warnings in the library as errors" OFF)
option(CKPTEST_BENCHMARKS "Build bench/" OFF)
option(CKPTEST_FUZZERS "Build fuzz/ with libFuzzer (needs clang)" OFF)

include(Dependencies)
include(Targets)

ckptest_add_library(core
  FOLDERS src/text src/io src/dtypes src/tensor src/formats src/models src/measure src/diagnosis
    src/checks src/evidence)
target_link_libraries(ckptest_core PRIVATE
  Eigen3::Eigen nlohmann_json::nlohmann_json hwy::hwy OpenSSL::Crypto ZLIB::ZLIB
  CkptestZstd::CkptestZstd CkptestDeflate::CkptestDeflate Threads::Threads)
target_include_directories(ckptest_core SYSTEM PRIVATE ${CKPTEST_UTFCPP_INCLUDE_DIR})
# Two folders define StoreOfUrl, and one of them is left out.
if(CKPTEST_HAS_CURL)
  target_link_libraries(ckptest_core PRIVATE CURL::libcurl)
  file(GLOB unused_sources src/io/no_http/*.cc)
else()
  file(GLOB unused_sources src/io/http/*.cc)
endif()
set_source_files_properties(${unused_sources} PROPERTIES HEADER_FILE_ONLY ON)
# The core stays fast inside a parent's debug build. Contraction would make decoders round
# differently from libggml, and differently from one CPU to the next.
target_compile_options(ckptest_core PRIVATE
  -ffp-contract=off -fno-math-errno $<$<NOT:$<BOOL:${PROJECT_IS_TOP_LEVEL}>>:-O2>)

ckptest_add_library(matchers FOLDERS matchers LINKS_GTEST)
target_link_libraries(ckptest_matchers PUBLIC
  ckptest::core GTest::gmock GTest::gtest nlohmann_json::nlohmann_json Eigen3::Eigen)

ckptest_add_library(fixtures FOLDERS fixtures LINKS_GTEST)
target_link_libraries(ckptest_fixtures PUBLIC
  ckptest::core GTest::gtest nlohmann_json::nlohmann_json)

add_library(ckptest_ckptest INTERFACE)
ckptest_export(ckptest)
target_link_libraries(ckptest_ckptest INTERFACE ckptest::core ckptest::matchers ckptest::fixtures)

include(CkptestDiscoverTests)

if(CKPTEST_TORCH)
  add_subdirectory(src/torch)
endif()
if(CKPTEST_CLI)
  add_subdirectory(src/cli)
endif()
if(CKPTEST_INSTALL)
  include(Install)
endif()

if(CKPTEST_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(CKPTEST_FUZZERS)
  add_subdirectory(fuzz)
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  # Optimising test code triples the time to build it, and saves none.
  add_compile_options(-O0)
  add_subdirectory(tests)
  add_subdirectory(docs)
  file(GLOB examples CONFIGURE_DEPENDS examples/*/CMakeLists.txt)
  foreach(example IN LISTS examples)
    cmake_path(GET example PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endif()
