# A user's project, which is no part of ckptest's own build. README.md explains it.
cmake_minimum_required(VERSION 3.22)
project(compatibility LANGUAGES C CXX)

option(WITH_TORCH "Cover ckptest::torch, which must then be there" ON)
option(ONLY_TARGETS "Build only the small programs that link one target each" OFF)
set(FETCH_URL "" CACHE STRING "A repository to fetch ckptest from, in place of an installed one")
set(FETCH_TAG "" CACHE STRING "The commit to fetch")

if(FETCH_URL)
  include(FetchContent)
  FetchContent_Declare(ckptest GIT_REPOSITORY ${FETCH_URL} GIT_TAG ${FETCH_TAG})
  FetchContent_MakeAvailable(ckptest)
  find_package(GTest REQUIRED)
else()
  find_package(ckptest REQUIRED)
endif()

enable_testing()
add_subdirectory(0.1.0)
add_subdirectory(0.2.0)
