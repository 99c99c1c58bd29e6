# CKPTEST_FETCH_DEPENDENCIES. Each dependency is built while configuring, and installed in a prefix
# of its own inside the build folder. From there it is found like any other, and can be installed
# beside ckptest. As a subproject it would mix its options and install rules with the parent's.
include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

# A repository, a commit of it, and options for its CMake.
set(ckptest_pin_googletest # 1.16.0
  github.com/google/googletest 6910c9d9165801d8827d628cb72eb7ea9dd538c5)
set(ckptest_pin_eigen # 3.4.0
  gitlab.com/libeigen/eigen/- 3147391d946bb4b6c68edd901f2add6ac1f31f8c
  -DEIGEN_BUILD_DOC=OFF -DCMAKE_Fortran_COMPILER=NOTFOUND)
set(ckptest_pin_json # 3.11.3
  github.com/nlohmann/json 9cca280a4d0ccf0c08f47a99aa71d1b0e52f8d03 -DJSON_BuildTests=OFF)
set(ckptest_pin_highway # 1.2.0
  github.com/google/highway 457c891775a7397bdb0376bb1031e6e027af1c48
  -DHWY_ENABLE_CONTRIB=OFF -DHWY_ENABLE_EXAMPLES=OFF -DHWY_ENABLE_TESTS=OFF)
set(ckptest_pin_zlib # 1.3.1
  github.com/madler/zlib 51b7f2abdade71cd9bb0e7a373ef2610ec6f9daf -DZLIB_BUILD_EXAMPLES=OFF)
set(ckptest_pin_zstd # 1.5.7
  github.com/facebook/zstd f8745da6ff1ad1e7bab384bd1f9d742439278e99
  -DZSTD_BUILD_SHARED=OFF -DZSTD_BUILD_PROGRAMS=OFF -DZSTD_LEGACY_SUPPORT=OFF
  -DZSTD_BUILD_COMPRESSION=OFF -DZSTD_BUILD_DICTBUILDER=OFF)
set(ckptest_pin_libdeflate # 1.23
  github.com/ebiggers/libdeflate 78051988f96dc8d8916310d8b24021f01bd9e102
  -DLIBDEFLATE_BUILD_SHARED_LIB=OFF -DLIBDEFLATE_BUILD_GZIP=OFF)
set(ckptest_pin_utfcpp # 4.0.5
  github.com/nemtrif/utfcpp 6be08bbea14ffa0a5c594257fb6285a054395cd7)
set(ckptest_pin_cli11 # 2.4.1
  github.com/CLIUtils/CLI11 f4d0731cebb123ff0ace712c099dffbcd2c58e5a
  -DCLI11_BUILD_TESTS=OFF -DCLI11_BUILD_EXAMPLES=OFF -DCLI11_BUILD_DOCS=OFF)
set(ckptest_pin_rapidcheck
  github.com/emil-e/rapidcheck a5724ea5b0b00147109b0605c377f1e54c353ba2)

# Writes a script for `cmake -C` that gives a dependency this build's toolchain.
function(_ckptest_write_toolchain file)
  set(script "")
  set(variables TOOLCHAIN_FILE SYSROOT MAKE_PROGRAM OSX_ARCHITECTURES OSX_DEPLOYMENT_TARGET
    OSX_SYSROOT C_COMPILER C_COMPILER_TARGET C_COMPILER_LAUNCHER C_FLAGS CXX_COMPILER
    CXX_COMPILER_TARGET CXX_COMPILER_LAUNCHER CXX_FLAGS EXE_LINKER_FLAGS SHARED_LINKER_FLAGS)
  if(CMAKE_CROSSCOMPILING)
    list(APPEND variables SYSTEM_NAME SYSTEM_PROCESSOR)
  endif()
  foreach(name IN LISTS variables)
    set(value "${CMAKE_${name}}")
    if(name MATCHES "_COMPILER$")
      # CC="zig cc" is a program and an argument.
      separate_arguments(arguments UNIX_COMMAND "${CMAKE_${name}_ARG1}")
      list(APPEND value ${arguments})
    elseif(name MATCHES "_FLAGS$")
      # Another project's warnings are not ours to fail on.
      string(REGEX REPLACE "(^| )-Werror[^ ]*" "" value "${value}")
    endif()
    if(value)
      string(APPEND script "set(CMAKE_${name} [==[${value}]==] CACHE STRING \"\")\n")
    endif()
  endforeach()
  file(WRITE "${file}" "${script}")
endfunction()

function(_ckptest_run_step name)
  execute_process(COMMAND ${CMAKE_COMMAND} ${ARGN}
    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT status EQUAL 0)
    message(NOTICE "${output}")
    message(FATAL_ERROR "ckptest fetched ${name}, but could not build it; the output is above.")
  endif()
endfunction()

function(ckptest_fetch_dependency name prefix)
  set(options ${ckptest_pin_${name}})
  list(POP_FRONT options repository commit)
  set(work "${PROJECT_BINARY_DIR}/CMakeFiles/fetched/${name}-${commit}")
  message(STATUS "ckptest fetches and builds ${name}")
  # A SOURCE_SUBDIR that does not exist keeps FetchContent from adding the project.
  FetchContent_Declare(${name}
    URL https://${repository}/archive/${commit}.tar.gz TLS_VERIFY ON SOURCE_SUBDIR only-fetch)
  FetchContent_MakeAvailable(${name})
  FetchContent_GetProperties(${name} SOURCE_DIR source)
  if(name STREQUAL "zstd")
    string(APPEND source /build/cmake)
  endif()

  _ckptest_write_toolchain("${work}/toolchain.cmake")
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  _ckptest_run_step(${name} -S "${source}" -B "${work}/build" -G "${CMAKE_GENERATOR}"
    -C "${work}/toolchain.cmake" "-DCMAKE_INSTALL_PREFIX=${prefix}" -DCMAKE_INSTALL_LIBDIR=lib
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_CXX_STANDARD=17
    -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DCMAKE_EXPORT_NO_PACKAGE_REGISTRY=ON -DBUILD_TESTING=OFF
    ${options})
  _ckptest_run_step(${name} --build "${work}/build" --config Release --parallel ${cores})
  _ckptest_run_step(${name} -E env --unset=DESTDIR
    ${CMAKE_COMMAND} --install "${work}/build" --config Release)

  # zlib has no option to leave out its shared library, which programs would then need to run. And
  # pkg-config files name this prefix, so they would be wrong once installed.
  file(GLOB unwanted "${prefix}/lib/*.so*" "${prefix}/lib/*.dylib" "${prefix}/*/pkgconfig")
  file(REMOVE_RECURSE ${unwanted} "${prefix}/share/man")
endfunction()
