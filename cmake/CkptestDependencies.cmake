# What ckptest depends on, and how to find it. Its own build and each consumer's both run this.
cmake_policy(VERSION 3.22)

# Sets these variables for one dependency:
#   dep_TITLE                    what a message calls it
#   dep_FIND                     the arguments of find_package
#   dep_TARGETS                  the target that ckptest links, then its other names
#   dep_VERSION                  the variable that holds its version, and the least that will do
#   dep_APT, dep_CONDA, dep_BREW the packages that hold it
#   dep_PKG_CONFIG, dep_LINK     its pkg-config modules, and the libraries that those name
macro(ckptest_describe_dependency name)
  set(row_googletest TITLE "GoogleTest 1.12" FIND GTest 1.12 CONFIG TARGETS GTest::gmock
    APT libgtest-dev libgmock-dev CONDA gtest gmock BREW googletest
    PKG_CONFIG gmock gtest LINK gmock gtest)
  set(row_eigen TITLE "Eigen 3.4" FIND Eigen3 CONFIG TARGETS Eigen3::Eigen eigen
    VERSION Eigen3_VERSION 3.4
    APT libeigen3-dev CONDA eigen BREW eigen PKG_CONFIG eigen3)
  set(row_json TITLE "nlohmann/json 3.11" FIND nlohmann_json 3.11 CONFIG
    TARGETS nlohmann_json::nlohmann_json nlohmann_json
    APT nlohmann-json3-dev CONDA nlohmann_json BREW nlohmann-json PKG_CONFIG nlohmann_json)
  set(row_highway TITLE "Highway 1.0" FIND hwy CONFIG TARGETS hwy::hwy hwy
    APT libhwy-dev CONDA libhwy BREW highway PKG_CONFIG libhwy LINK hwy)
  set(row_openssl TITLE OpenSSL FIND OpenSSL COMPONENTS Crypto TARGETS OpenSSL::Crypto
    APT libssl-dev CONDA openssl BREW openssl@3 PKG_CONFIG libcrypto)
  # zlib's source tree builds both kinds, whatever the project asks for.
  set(zlib_targets zlibstatic zlib)
  if(BUILD_SHARED_LIBS)
    list(REVERSE zlib_targets)
  endif()
  set(row_zlib TITLE zlib FIND ZLIB TARGETS ZLIB::ZLIB ${zlib_targets}
    APT zlib1g-dev CONDA zlib BREW zlib PKG_CONFIG zlib LINK z)
  set(row_zstd TITLE zstd FIND CkptestZstd
    TARGETS CkptestZstd::CkptestZstd zstd::libzstd libzstd_static libzstd_shared
    APT libzstd-dev CONDA zstd BREW zstd PKG_CONFIG libzstd LINK zstd)
  set(row_libdeflate TITLE libdeflate FIND CkptestDeflate
    TARGETS CkptestDeflate::CkptestDeflate libdeflate_static libdeflate_shared
    APT libdeflate-dev CONDA libdeflate BREW libdeflate PKG_CONFIG libdeflate LINK deflate)
  set(row_utfcpp TITLE "utfcpp 3.2" FIND CkptestUtfcpp TARGETS CkptestUtfcpp::CkptestUtfcpp utf8cpp
    APT libutfcpp-dev CONDA utfcpp BREW utf8cpp)
  set(row_curl TITLE "libcurl 7.87" FIND CURL 7.87 TARGETS CURL::libcurl
    VERSION CURL_VERSION_STRING 7.87
    APT libcurl4-openssl-dev CONDA libcurl BREW curl PKG_CONFIG libcurl)
  set(row_cli11 TITLE "CLI11 2.1" FIND CLI11 2.1 CONFIG TARGETS CLI11::CLI11
    APT libcli11-dev CONDA cli11 BREW cli11)
  set(row_rapidcheck TITLE RapidCheck FIND rapidcheck CONFIG TARGETS rapidcheck
    APT librapidcheck-dev CONDA rapidcheck)
  set(row_benchmark TITLE "Google Benchmark" FIND benchmark CONFIG TARGETS benchmark::benchmark
    APT libbenchmark-dev CONDA benchmark BREW google-benchmark)
  cmake_parse_arguments(dep "" TITLE "FIND;TARGETS;VERSION;APT;CONDA;BREW;PKG_CONFIG;LINK"
    ${row_${name}})
endmacro()

# Sets <out> to the first of the targets that is a library of this project, or to nothing.
function(ckptest_first_library out)
  set(${out} "" PARENT_SCOPE)
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      get_target_property(type ${target} TYPE)
      if(type MATCHES "_LIBRARY$")
        set(${out} ${target} PARENT_SCOPE)
        return()
      endif()
    endif()
  endforeach()
endfunction()

# ckptest_find_dependency(<name> <out found> [<prefix to search first>])
#
# A target that the project already has is used as it is, so that no library is linked twice.
function(ckptest_find_dependency name out_found)
  ckptest_describe_dependency(${name})
  list(GET dep_TARGETS 0 linked)
  list(GET dep_FIND 0 package)
  ckptest_first_library(existing ${dep_TARGETS})
  set(${package}_FOUND FALSE)
  if(existing)
    set(${package}_FOUND TRUE)
    if(NOT existing STREQUAL linked)
      add_library(${linked} INTERFACE IMPORTED)
      target_link_libraries(${linked} INTERFACE ${existing})
      set_property(TARGET ${linked} PROPERTY CKPTEST_STAND_IN TRUE)
    endif()
  else()
    list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
    if(ARGN)
      unset(${package}_DIR CACHE)
      set(${package}_ROOT "${ARGN}")
      list(PREPEND CMAKE_FIND_ROOT_PATH "${ARGN}")
      set(CMAKE_FIND_USE_PACKAGE_ROOT_PATH ON)
      set(CMAKE_DISABLE_FIND_PACKAGE_${package} OFF)
    endif()
    find_package(${dep_FIND} QUIET)
  endif()

  list(POP_FRONT dep_VERSION version least)
  if(least AND "${${version}}" VERSION_GREATER 0 AND "${${version}}" VERSION_LESS least)
    set(${package}_FOUND FALSE)
  endif()
  set(${out_found} ${${package}_FOUND} PARENT_SCOPE)
endfunction()

# ckptest_describe_missing(<out> <name>...)
#
# Lists the dependencies, each with its ckptest_remark_<name> if that is set, and then the commands
# that install them all.
function(ckptest_describe_missing out)
  set(text "")
  set(commands APT "apt install" CONDA "conda install -c conda-forge" BREW "brew install")
  foreach(name IN LISTS ARGN)
    ckptest_describe_dependency(${name})
    string(REGEX REPLACE " [0-9.]+$" "\\0 or later" title "${dep_TITLE}")
    string(APPEND text "  ${title}${ckptest_remark_${name}}\n")
    foreach(manager APT CONDA BREW)
      list(APPEND all_${manager} ${dep_${manager}})
    endforeach()
  endforeach()
  string(APPEND text "One of these commands installs them:\n")
  while(commands)
    list(POP_FRONT commands manager command)
    if(all_${manager})
      list(JOIN all_${manager} " " packages)
      string(APPEND text "  ${command} ${packages}\n")
    endif()
  endwhile()
  string(APPEND text "If they lie where CMake does not look, add that prefix to CMAKE_PREFIX_PATH. "
    "To replace a version that was too old, delete CMakeCache.txt too.")
  set(${out} "${text}" PARENT_SCOPE)
endfunction()
