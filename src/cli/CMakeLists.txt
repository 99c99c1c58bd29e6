# The ckptest command. It needs neither GoogleTest nor libtorch.
add_executable(ckptest_cli)
ckptest_add_sources(ckptest_cli ${CMAKE_CURRENT_SOURCE_DIR})
ckptest_use_internals(ckptest_cli)
target_compile_definitions(ckptest_cli PRIVATE CKPTEST_VERSION="${PROJECT_VERSION}")
target_link_libraries(ckptest_cli PRIVATE
  ckptest::core CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
set_target_properties(ckptest_cli PROPERTIES
  OUTPUT_NAME ckptest
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(CKPTEST_INSTALL)
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET ckptest_cli APPEND PROPERTY INSTALL_RPATH "${CKPTEST_ORIGIN}/${libraries}")
  set_target_properties(ckptest_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  set(destination ${CMAKE_INSTALL_BINDIR})
  if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
    set(destination ${SKBUILD_SCRIPTS_DIR})
  endif()
  install(TARGETS ckptest_cli DESTINATION ${destination} COMPONENT command)
endif()
