# The folders mirror src/, and whole/ has the tests that cross them. Each gives one program:
# tests/checks gives checks_test. A folder with special needs has a CMakeLists.txt of its own.
add_library(ckptest_test_support STATIC)
ckptest_add_sources(ckptest_test_support support)
target_include_directories(ckptest_test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_compile_options(ckptest_test_support PRIVATE -O1)
target_compile_definitions(ckptest_test_support PRIVATE
  CKPTEST_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(ckptest_test_support PUBLIC
  ckptest::ckptest GTest::gmock_main rapidcheck hwy::hwy ZLIB::ZLIB)

function(ckptest_add_test_program name folder)
  add_executable(${name}_test)
  ckptest_add_sources(${name}_test ${folder})
  target_link_libraries(${name}_test PRIVATE ckptest_test_support)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS unit)
endfunction()

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} * whole/*)
# compatibility/ and packaging/ hold users' projects, which the scripts of .ci/ build.
list(REMOVE_ITEM folders data support whole compatibility packaging)
foreach(folder IN LISTS folders)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  elseif(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
    cmake_path(GET folder FILENAME name)
    ckptest_add_test_program(${name} ${folder})
  endif()
endforeach()
# The slowest start first, so that no core waits for them at the end.
set_tests_properties(robustness diagnosis checks formats PROPERTIES COST 1000)
