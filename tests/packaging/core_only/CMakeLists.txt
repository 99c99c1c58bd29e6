# A project that wants the installed core, on a machine with none of the matchers' dependencies.
cmake_minimum_required(VERSION 3.22)
project(core_only LANGUAGES C CXX)

foreach(package GTest Eigen3 nlohmann_json)
  set(CMAKE_DISABLE_FIND_PACKAGE_${package} ON)
endforeach()
set(COMPONENT core CACHE STRING "The component to ask for")
find_package(ckptest 0.2 REQUIRED COMPONENTS ${COMPONENT})

enable_testing()
add_executable(only_core ../../compatibility/0.1.0/targets/core.cc)
target_link_libraries(only_core PRIVATE ckptest::core)
add_test(NAME only_core COMMAND only_core)
