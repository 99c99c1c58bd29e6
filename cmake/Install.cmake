# The installed package, and its CPack archive.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ckptest)

install(DIRECTORY include/ckptest TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT ckptestTargets NAMESPACE ckptest:: DESTINATION ${package_dir})
if(TARGET ckptest_torch)
  install(EXPORT ckptestTorchTargets NAMESPACE ckptest:: DESTINATION ${package_dir})
endif()

configure_package_config_file(cmake/ckptestConfig.cmake.in ckptestConfig.cmake
  INSTALL_DESTINATION ${package_dir})
# Every release keeps the API of those before it.
write_basic_package_version_file(ckptestConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
# The modules that a consumer's CMake runs have the project's name in theirs.
file(GLOB consumer_modules CONFIGURE_DEPENDS cmake/*Ckptest*.cmake)
install(FILES
  ${PROJECT_BINARY_DIR}/ckptestConfig.cmake
  ${PROJECT_BINARY_DIR}/ckptestConfigVersion.cmake
  ${consumer_modules}
  DESTINATION ${package_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
