# For builds with a sanitizer. Unoptimised code builds fastest, but a SIMD kernel then runs many
# times slower. So the kernels are optimised, and for one instruction set alone. The preset "default"
# tests every set that the CPU has.
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS src/*_simd.cc)
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -O1)
add_compile_definitions(HWY_COMPILE_ONLY_STATIC)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-march=haswell -maes) # AVX2.
endif()
