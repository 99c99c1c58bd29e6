if(NOT TARGET ckptest_cli)
  return()
endif()

ckptest_add_test_program(cli ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(cli_test PRIVATE CKPTEST_COMMAND="$<TARGET_FILE:ckptest_cli>")
add_dependencies(cli_test ckptest_cli)
set_tests_properties(cli PROPERTIES COST 500)

if(CKPTEST_INSTALL)
  add_test(NAME cli_init COMMAND ${CMAKE_COMMAND}
    -Dbuild=${PROJECT_BINARY_DIR} -Dconfig=$<CONFIG> -Dbindir=${CMAKE_INSTALL_BINDIR}
    -Dscratch=${CMAKE_CURRENT_BINARY_DIR}/init -Ddata=${PROJECT_SOURCE_DIR}/tests/data
    -P ${CMAKE_CURRENT_SOURCE_DIR}/build_starter.cmake)
endif()
