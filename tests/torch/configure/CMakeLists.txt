# Configuring this project tests ckptest_check_torch() on stand-ins for libtorch and GoogleTest.
cmake_minimum_required(VERSION 3.22)
project(check_torch CXX)
include("${modules}/CkptestTorch.cmake")

function(expect_problem pattern)
  ckptest_check_torch(problem ${ARGN})
  if(NOT "${problem}" MATCHES "${pattern}")
    message(SEND_ERROR "expected \"${pattern}\", got \"${problem}\"")
  endif()
endfunction()

function(add_stand_in target)
  add_library(${target} UNKNOWN IMPORTED)
  string(MAKE_C_IDENTIFIER ${target} file)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION "${CMAKE_BINARY_DIR}/${file}.a")
endfunction()

set(new_string "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE6appendEPKc")
set(old_string "_ZNSs6appendEPKc")

expect_problem("^libtorch 2.5.1 was not found" VERSION 2.5.1)

add_stand_in(torch)
add_stand_in(c10)
add_stand_in(GTest::gtest)
file(WRITE "${CMAKE_BINARY_DIR}/c10.a" "${new_string}")
file(WRITE "${CMAKE_BINARY_DIR}/GTest__gtest.a" "${new_string}")
set(Torch_VERSION 2.5.1)
set(Torch_DIR /opt/a/cmake/Torch)
set(Caffe2_DIR /opt/a/cmake/Caffe2)
set(CMAKE_CXX_FLAGS -D_GLIBCXX_USE_CXX11_ABI=1)
expect_problem("^$")
expect_problem("^$" VERSION 2.5.1 ABI _GLIBCXX_USE_CXX11_ABI=1)
expect_problem("built against libtorch 1.13.0, but this project has libtorch 2.5.1" VERSION 1.13.0)
expect_problem("ABI=1, but the installed ckptest uses .*ABI=0" ABI _GLIBCXX_USE_CXX11_ABI=0)

set(Caffe2_DIR /opt/b/cmake/Caffe2)
expect_problem("two copies of libtorch are mixed")
set(Caffe2_DIR /opt/a/cmake/Caffe2)

# A libtorch with the old ABI, known by its flags or by its symbols.
set(TORCH_CXX_FLAGS -D_GLIBCXX_USE_CXX11_ABI=0)
expect_problem("ABI mismatch: libtorch 2.5.1 .*ABI=0, but this project uses .*ABI=1")
unset(TORCH_CXX_FLAGS)
file(WRITE "${CMAKE_BINARY_DIR}/c10.a" "${old_string}")
expect_problem("ABI mismatch: libtorch 2.5.1 .*ABI=0, but this project uses .*ABI=1")

set(CMAKE_CXX_FLAGS "")
add_compile_definitions(_GLIBCXX_USE_CXX11_ABI=0)
expect_problem("ABI=0, but GoogleTest uses .*ABI=1")
file(WRITE "${CMAKE_BINARY_DIR}/GTest__gtest.a" "${old_string}")
expect_problem("^$")
