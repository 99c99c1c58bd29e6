if(NOT CKPTEST_HAS_curl)
  ckptest_add_test_program(remote no_http)
  return()
endif()

find_package(OpenSSL REQUIRED COMPONENTS SSL)
ckptest_add_test_program(remote http)
target_link_libraries(remote_test PRIVATE OpenSSL::SSL)

if(TARGET ckptest_cli)
  target_sources(remote_test PRIVATE command/urls_test.cc ../../cli/command_fixture.cc)
  set_source_files_properties(command/urls_test.cc ../../cli/command_fixture.cc
    PROPERTIES UNITY_GROUP http)
  target_compile_definitions(remote_test PRIVATE CKPTEST_COMMAND="$<TARGET_FILE:ckptest_cli>")
  add_dependencies(remote_test ckptest_cli)
endif()
