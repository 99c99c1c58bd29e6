if(NOT TARGET ckptest::torch)
  return()
endif()

ckptest_add_test_program(torch unit)
target_link_libraries(torch_test PRIVATE ckptest::torch)
# libtorch's macros, such as CHECK, stay out of the other files of a unity build.
set_source_files_properties(unit/libtorch_test.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_test(NAME torch_configure COMMAND ${CMAKE_COMMAND} -G ${CMAKE_GENERATOR}
  -S ${CMAKE_CURRENT_SOURCE_DIR}/configure -B ${CMAKE_CURRENT_BINARY_DIR}/configure
  -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -Dmodules=${PROJECT_SOURCE_DIR}/cmake)
