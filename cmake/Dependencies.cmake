# A parent project's own targets are used where it has them.

function(ckptest_find_dependency target)
  if(TARGET ${target})
    return()
  endif()
  # A parent that fetches ckptest links GTest::gtest_main and the like from its own directory.
  set(CMAKE_FIND_PACKAGE_TARGETS_GLOBAL ON)
  find_package(${ARGN} REQUIRED)
endfunction()

ckptest_find_dependency(Threads::Threads Threads)
ckptest_find_dependency(GTest::gmock GTest 1.12 CONFIG)
ckptest_find_dependency(Eigen3::Eigen Eigen3 CONFIG)
ckptest_find_dependency(nlohmann_json::nlohmann_json nlohmann_json 3.11 CONFIG)
ckptest_find_dependency(OpenSSL::Crypto OpenSSL COMPONENTS Crypto)
ckptest_find_dependency(ZLIB::ZLIB ZLIB)
ckptest_find_dependency(hwy::hwy hwy CONFIG)
find_package(CkptestZstd REQUIRED)
find_package(CkptestDeflate REQUIRED)

set(CKPTEST_HAS_CURL OFF)
if(CKPTEST_REMOTE)
  if(NOT CKPTEST_REMOTE STREQUAL "AUTO")
    ckptest_find_dependency(CURL::libcurl CURL 7.87)
  elseif(NOT TARGET CURL::libcurl)
    find_package(CURL 7.87)
  endif()
  # A libcurl that is too old may leave its target behind.
  if(TARGET CURL::libcurl AND (CURL_FOUND OR NOT DEFINED CURL_FOUND))
    set(CKPTEST_HAS_CURL ON)
  else()
    message(STATUS "ckptest will not read URLs: libcurl 7.87 or later is not found")
  endif()
endif()

# utfcpp is only headers, which no installed file needs. Its CMake package and target differ
# between versions 3 and 4.
find_path(CKPTEST_UTFCPP_INCLUDE_DIR utf8/checked.h PATH_SUFFIXES utf8cpp
  DOC "The folder of utfcpp's utf8.h")
if(NOT CKPTEST_UTFCPP_INCLUDE_DIR)
  message(FATAL_ERROR "ckptest needs utfcpp. Install libutfcpp-dev (Debian) or utfcpp "
    "(conda-forge), or set CKPTEST_UTFCPP_INCLUDE_DIR to the folder of its utf8.h.")
endif()
