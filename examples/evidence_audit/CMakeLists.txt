cmake_minimum_required(VERSION 3.22)
project(evidence_audit LANGUAGES CXX)

if(NOT TARGET ckptest::ckptest)
  find_package(ckptest REQUIRED)
endif()
enable_testing()

add_executable(evidence_audit audit_test.cc report.cc)
target_link_libraries(evidence_audit PRIVATE ckptest::ckptest GTest::gmock_main)
ckptest_discover_tests(evidence_audit
  PROPERTIES ENVIRONMENT "CKPTEST_ROOT=${CMAKE_CURRENT_SOURCE_DIR}/data")
