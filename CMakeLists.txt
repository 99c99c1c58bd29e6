cmake_minimum_required(VERSION 3.22)
project(ckptest
  VERSION 0.2.0
  DESCRIPTION "GoogleTest matchers and fixtures for ML checkpoints"
  LANGUAGES C CXX)

# First, so that a parent's modules of the same names are not taken for ours.
list(PREPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Platform)
include(GNUInstallDirs)

set(CKPTEST_TESTS OFF)
set(cli_default OFF)
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, the examples and the code in the docs" ON)
  set(CKPTEST_TESTS ${BUILD_TESTING})
  set(cli_default AUTO)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
endif()
set(CKPTEST_TORCH AUTO CACHE STRING "Build ckptest::torch: ON, OFF, or AUTO if libtorch is found")
set(CKPTEST_REMOTE AUTO CACHE STRING "Read hf:// and http(s)://: ON, OFF, or AUTO if libcurl is found")
set(CKPTEST_MATCHERS AUTO CACHE STRING
  "Build the matchers and fixtures: ON, OFF, or AUTO if GoogleTest is found")
set(CKPTEST_CLI ${cli_default} CACHE STRING
  "Build the ckptest command: ON, OFF, or AUTO if CLI11 is found")
option(CKPTEST_FETCH_DEPENDENCIES "Download and build the dependencies that are not found" OFF)
option(CKPTEST_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})
option(CKPTEST_UNITY_BUILD "Compile each folder as one file: several times faster from clean" ON)
option(CKPTEST_WERROR "Treat warnings in the library as errors" OFF)
option(CKPTEST_BENCHMARKS "Build bench/" OFF)
option(CKPTEST_FUZZERS "Build fuzz/ with libFuzzer (needs clang)" OFF)

include(Targets)
include(Dependencies)

ckptest_add_library(core
  FOLDERS src/text src/io src/dtypes src/tensor src/formats src/models src/measure src/diagnosis
    src/checks src/evidence)
target_link_libraries(ckptest_core PRIVATE
  hwy::hwy OpenSSL::Crypto ZLIB::ZLIB CkptestZstd::CkptestZstd CkptestDeflate::CkptestDeflate
  Threads::Threads
  # These are only headers, so a user of the installed core does not need them.
  $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
  $<BUILD_INTERFACE:CkptestUtfcpp::CkptestUtfcpp>)
# Two folders define StoreOfUrl, and one of them is left out.
if(CKPTEST_HAS_curl)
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
# SVE's vectors have no size, so the kernels cannot keep them in arrays. NEON serves those CPUs.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_compile_definitions(ckptest_core PRIVATE
    "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
endif()

if(CKPTEST_HAS_googletest)
  ckptest_add_library(matchers FOLDERS matchers LINKS_GTEST)
  target_link_libraries(ckptest_matchers PUBLIC
    ckptest::core GTest::gmock GTest::gtest nlohmann_json::nlohmann_json Eigen3::Eigen)

  ckptest_add_library(fixtures FOLDERS fixtures LINKS_GTEST)
  target_link_libraries(ckptest_fixtures PUBLIC
    ckptest::core GTest::gtest nlohmann_json::nlohmann_json)

  add_library(ckptest_ckptest INTERFACE)
  ckptest_export(ckptest)
  target_link_libraries(ckptest_ckptest INTERFACE ckptest::core ckptest::matchers ckptest::fixtures)
endif()

include(CkptestDiscoverTests)

if(CKPTEST_TORCH)
  add_subdirectory(src/torch)
endif()
if(CKPTEST_HAS_cli11)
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

if(CKPTEST_TESTS)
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
