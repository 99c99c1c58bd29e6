# A project that fetches ckptest, has its own Highway, and never finds GoogleTest itself.
cmake_minimum_required(VERSION 3.22)
project(parent LANGUAGES C CXX)

# Highway's source tree calls its target hwy. Here the installed library stands in for it.
find_library(installed_hwy hwy REQUIRED)
add_library(hwy INTERFACE)
target_link_libraries(hwy INTERFACE ${installed_hwy})
set(CMAKE_DISABLE_FIND_PACKAGE_hwy ON)

include(FetchContent)
FetchContent_Declare(ckptest GIT_REPOSITORY ${FETCH_URL} GIT_TAG ${FETCH_TAG})
FetchContent_MakeAvailable(ckptest)
if(TARGET hwy::hwy)
  message(SEND_ERROR "ckptest has given this project a second Highway")
endif()
# CI compiles every file of the core here, which is quick only without optimisation.
target_compile_options(ckptest_core PRIVATE -O0 -DHWY_COMPILE_ONLY_STATIC)

enable_testing()
foreach(target core matchers)
  add_executable(only_${target} ../../compatibility/0.1.0/targets/${target}.cc)
  target_link_libraries(only_${target} PRIVATE ckptest::${target})
  add_test(NAME only_${target} COMMAND only_${target})
endforeach()
target_link_libraries(only_matchers PRIVATE GTest::gmock_main)
