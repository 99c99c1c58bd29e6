# The installed package: headers, CMake's and pkg-config's descriptions, and fetched dependencies.
include(CMakePackageConfigHelpers)

# What a consumer has to find. A static core leaves its private dependencies to the consumer's link.
set(core_dependencies "")
get_target_property(core_type ckptest_core TYPE)
if(core_type STREQUAL "STATIC_LIBRARY")
  set(core_dependencies highway openssl zlib zstd libdeflate)
  if(CKPTEST_HAS_curl)
    list(APPEND core_dependencies curl)
  endif()
endif()
set(matchers_dependencies "")
if(TARGET ckptest_matchers)
  set(matchers_dependencies googletest eigen json)
endif()

# Those that were fetched go in a folder of ckptest's own, where they shadow nothing. The rest are
# the system's, and are named to pkg-config and to Debian.
set(bundle_dir ${CMAKE_INSTALL_LIBDIR}/ckptest)
set(pc_libs -lckptest_core)
if(TARGET ckptest_matchers)
  list(PREPEND pc_libs -lckptest_matchers -lckptest_fixtures)
endif()
set(pc_cflags "")
set(pc_requires "")
set(debian_packages "")
foreach(name IN LISTS matchers_dependencies core_dependencies)
  ckptest_describe_dependency(${name})
  if(name IN_LIST CKPTEST_FETCHED)
    install(DIRECTORY ${PROJECT_BINARY_DIR}/fetched/${name}/ DESTINATION ${bundle_dir})
    list(TRANSFORM dep_LINK PREPEND -l)
    list(APPEND pc_libs "-L\${libdir}/ckptest/lib" ${dep_LINK})
    set(pc_cflags "-I\${libdir}/ckptest/include -I\${libdir}/ckptest/include/eigen3")
  else()
    list(APPEND pc_requires ${dep_PKG_CONFIG})
    list(APPEND debian_packages ${dep_APT})
  endif()
endforeach()

install(DIRECTORY include/ckptest TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ckptest)
foreach(export_set core matchers torch)
  if(TARGET ckptest_${export_set})
    install(EXPORT ckptest-${export_set} NAMESPACE ckptest:: DESTINATION ${package_dir})
  endif()
endforeach()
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

file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(REMOVE_DUPLICATES pc_libs)
list(JOIN pc_libs " " pc_libs)
list(JOIN pc_requires " " pc_requires)
configure_file(cmake/ckptest.pc.in ckptest.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ckptest.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The ckptest project")
  set(CPACK_PACKAGE_DESCRIPTION "The C++ library, its headers, and the ckptest command.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  list(JOIN debian_packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
  if(TARGET ckptest_torch)
    set(CPACK_DEBIAN_PACKAGE_SUGGESTS libtorch-dev)
  endif()
  include(CPack)
endif()
