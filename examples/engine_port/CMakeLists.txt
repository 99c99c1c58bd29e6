cmake_minimum_required(VERSION 3.22)
project(engine_port LANGUAGES CXX)

if(NOT TARGET ckptest::ckptest)
  find_package(ckptest REQUIRED)
endif()
enable_testing()

add_executable(engine_port port_test.cc)
target_link_libraries(engine_port PRIVATE ckptest::ckptest GTest::gmock_main)
ckptest_discover_tests(engine_port
  PROPERTIES ENVIRONMENT "CKPTEST_ROOT=${CMAKE_CURRENT_SOURCE_DIR}/data")
