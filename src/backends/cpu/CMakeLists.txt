# oneDNN's own package file would demand OpenCL's headers.
find_path(OCTAVO_DNNL_INCLUDE oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(OCTAVO_DNNL dnnl REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/simd/[^/]*$")
add_library(octavo_cpu STATIC ${sources})
octavo_configure(octavo_cpu)
target_include_directories(octavo_cpu SYSTEM PRIVATE ${OCTAVO_DNNL_INCLUDE})
target_link_libraries(octavo_cpu PUBLIC octavo_runtime PRIVATE OpenMP::OpenMP_CXX ${OCTAVO_DNNL})
# Packing relies on the vectoriser.
target_compile_options(octavo_cpu PRIVATE $<$<CONFIG:Release>:-O3>)

set(OCTAVO_SANITIZED_ROUTINES ".*" CACHE STRING "Matches the tables of routines that a sanitizer instruments")

# Compiles simd/routines.cpp with the given flags, as the table of routines called `table`.
function(octavo_instruction_set table)
  set(target octavo_cpu_${table})
  add_library(${target} OBJECT simd/routines.cpp)
  octavo_configure(${target})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  target_compile_definitions(${target} PRIVATE OCTAVO_ROUTINES=${table})
  # Vectors never cross a call that another unit makes, so their calling convention does not matter.
  target_compile_options(${target} PRIVATE -O2 -Wno-psabi ${ARGN})
  if(NOT table MATCHES "^(${OCTAVO_SANITIZED_ROUTINES})$")
    target_compile_options(${target} PRIVATE -fno-sanitize=all)
  endif()
  target_sources(octavo_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

octavo_instruction_set(kPortable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mprfchw)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni
             -mtune=icelake-server -mprefer-vector-width=512)
  octavo_instruction_set(kAvx2 ${avx2})
  octavo_instruction_set(kAvxVnni ${avx2} -mavxvnni)
  octavo_instruction_set(kAvx512Vnni ${avx512})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # GCC would move a step's loads to its start, and spill sums to make room for them.
  set(in_order $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  octavo_instruction_set(kArmDot -march=armv8.2-a+dotprod ${in_order})
  octavo_instruction_set(kArmI8mm -march=armv8.2-a+dotprod+i8mm ${in_order})
endif()
