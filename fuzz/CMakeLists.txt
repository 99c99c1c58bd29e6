# One libFuzzer program for each *_fuzzer.cc. scripts/fuzz builds them with the sanitizers, seeds
# them and runs them.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "CKPTEST_FUZZERS needs clang, for libFuzzer")
endif()
target_compile_options(ckptest_core PRIVATE -fsanitize=fuzzer-no-link)

add_library(ckptest_fuzz_harness STATIC harness.cc)
ckptest_use_internals(ckptest_fuzz_harness)
target_include_directories(ckptest_fuzz_harness
  PUBLIC ${PROJECT_SOURCE_DIR}/src PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(ckptest_fuzz_harness PRIVATE
  CKPTEST_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_link_libraries(ckptest_fuzz_harness PUBLIC ckptest::core nlohmann_json::nlohmann_json)
target_link_options(ckptest_fuzz_harness INTERFACE -fsanitize=fuzzer)

file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cc)
if(NOT CKPTEST_HAS_curl)
  list(FILTER sources EXCLUDE REGEX "/http_fuzzer")
endif()
foreach(source IN LISTS sources)
  cmake_path(GET source STEM fuzzer)
  add_executable(${fuzzer} ${source})
  ckptest_use_internals(${fuzzer})
  target_link_libraries(${fuzzer} PRIVATE ckptest_fuzz_harness)
endforeach()
