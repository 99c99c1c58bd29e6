# Names, at configure time, what would otherwise be a page of undefined symbols or a crash. It runs
# after find_package(Torch), in ckptest's own build and in each consumer's.
cmake_policy(VERSION 3.22)

# An ABI is named as a user would ask for it: "_GLIBCXX_USE_CXX11_ABI=1", "...=0" or "libc++".

# The ABI of an imported library, from the symbols in it. Empty for any other target.
function(_ckptest_library_abi target out)
  set(${out} "" PARENT_SCOPE)
  if(NOT TARGET ${target})
    return()
  endif()
  get_target_property(imported ${target} IMPORTED)
  if(NOT imported)
    return()
  endif()
  get_target_property(file ${target} LOCATION)
  if(NOT EXISTS "${file}")
    return()
  endif()
  file(STRINGS "${file}" symbol REGEX "St7__cxx1112basic_string|St3__112basic_string" LIMIT_COUNT 1)
  if(symbol MATCHES "__cxx11")
    set(${out} "_GLIBCXX_USE_CXX11_ABI=1" PARENT_SCOPE)
  elseif(symbol MATCHES "St3__1")
    set(${out} "libc++" PARENT_SCOPE)
  else()
    set(${out} "_GLIBCXX_USE_CXX11_ABI=0" PARENT_SCOPE)
  endif()
endfunction()

function(ckptest_torch_abi out)
  _ckptest_library_abi(c10 abi)
  # libtorch forces this definition on whatever links to it.
  if(NOT abi STREQUAL "libc++" AND TORCH_CXX_FLAGS MATCHES "_GLIBCXX_USE_CXX11_ABI=[01]")
    set(abi "${CMAKE_MATCH_0}")
  endif()
  set(${out} "${abi}" PARENT_SCOPE)
endfunction()

# The ABI that the compiler uses in this directory. Empty if it is none that we know.
function(_ckptest_compiler_abi out)
  get_directory_property(definitions COMPILE_DEFINITIONS)
  get_directory_property(options COMPILE_OPTIONS)
  list(TRANSFORM definitions PREPEND -D)
  set(flags ${definitions} ${options})
  list(FILTER flags INCLUDE REGEX "^-D_GLIBCXX_USE_CXX11_ABI=|^-stdlib=")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/ckptest-abi")
  file(WRITE "${folder}/abi.cc" [[
#include <cstddef>
#if defined(_LIBCPP_VERSION)
#error ABI is libc++
#elif defined(__GLIBCXX__) && _GLIBCXX_USE_CXX11_ABI
#error ABI is _GLIBCXX_USE_CXX11_ABI=1
#elif defined(__GLIBCXX__)
#error ABI is _GLIBCXX_USE_CXX11_ABI=0
#endif
]])
  try_compile(ckptest_abi_probe "${folder}" "${folder}/abi.cc"
    COMPILE_DEFINITIONS ${flags} OUTPUT_VARIABLE output)
  unset(ckptest_abi_probe CACHE)
  string(REGEX MATCH "ABI is (libc\\+\\+|_GLIBCXX_USE_CXX11_ABI=[01])" found "${output}")
  set(${out} "${CMAKE_MATCH_1}" PARENT_SCOPE)
endfunction()

# ckptest_check_torch(<out> [VERSION <version>] [ABI <abi>])
#
# Sets <out> to the reason why this libtorch cannot be used, or to nothing. The options say what an
# installed ckptest::torch was built with.
function(ckptest_check_torch out)
  cmake_parse_arguments(PARSE_ARGV 1 built "" "VERSION;ABI" "")
  set(choose "put its prefix in CMAKE_PREFIX_PATH, and configure a fresh build directory")
  if(NOT TARGET torch)
    string(STRIP "libtorch ${built_VERSION}" wanted)
    set(${out} "${wanted} was not found. Install it, and ${choose}." PARENT_SCOPE)
    return()
  endif()

  set(found "libtorch ${Torch_VERSION} in ${Torch_DIR}")
  get_filename_component(torch_home "${Torch_DIR}/.." REALPATH)
  get_filename_component(caffe2_home "${Caffe2_DIR}/.." REALPATH)
  ckptest_torch_abi(torch_abi)
  _ckptest_compiler_abi(compiler_abi)
  _ckptest_library_abi(GTest::gtest gtest_abi)

  set(problem "")
  if(built_VERSION AND Torch_VERSION AND NOT Torch_VERSION VERSION_EQUAL built_VERSION)
    string(CONCAT problem "it was built against libtorch ${built_VERSION}, but this project has "
      "${found}. Rebuild ckptest against that one, or to use ${built_VERSION}, ${choose}.")
  elseif(Torch_VERSION AND Torch_VERSION VERSION_LESS 1.13)
    set(problem "${found} is older than 1.13.")
  elseif(Torch_DIR AND Caffe2_DIR AND NOT torch_home STREQUAL caffe2_home)
    string(CONCAT problem "two copies of libtorch are mixed: the headers of ${found}, and the "
      "libraries of ${Caffe2_DIR}. Torch_DIR alone does that. To choose one, ${choose}.")
  elseif(torch_abi)
    _ckptest_find_abi_mismatch(problem "${found}" "${torch_abi}"
      "the installed ckptest" "${built_ABI}" "this project" "${compiler_abi}" GoogleTest "${gtest_abi}")
  endif()
  set(${out} "${problem}" PARENT_SCOPE)
endfunction()

# The further arguments are pairs of a party and its ABI, which is empty if it is not known.
function(_ckptest_find_abi_mismatch out torch torch_abi)
  math(EXPR last "${ARGC} - 1")
  foreach(abi_at RANGE 4 ${last} 2)
    math(EXPR party_at "${abi_at} - 1")
    if(ARGV${abi_at} AND NOT ARGV${abi_at} STREQUAL torch_abi)
      string(CONCAT problem "C++ ABI mismatch: ${torch} uses ${torch_abi}, but ${ARGV${party_at}} "
        "uses ${ARGV${abi_at}}. libtorch, ckptest, GoogleTest and the tests must all use one ABI.")
      set(${out} "${problem}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()
