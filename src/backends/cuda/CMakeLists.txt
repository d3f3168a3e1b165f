add_library(octavo_cuda_loader STATIC loader.cpp)
octavo_configure(octavo_cuda_loader)
target_link_libraries(octavo_cuda_loader PUBLIC octavo_runtime PRIVATE ${CMAKE_DL_LIBS})

option(OCTAVO_CUDA_PTX_ONLY "Build the CUDA back end as compute_75 PTX alone, which every supported GPU runs" OFF)
set(OCTAVO_CUDA_ARCHITECTURES "" CACHE STRING "Targets of the portable CUDA kernels: a list, 'all', or none for the default")

if(NOT OCTAVO_CUDA OR OCTAVO_SANITIZE)
  return()
endif()
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "No nvcc: building without the CUDA back end")
  return()
endif()
set(CMAKE_CUDA_ARCHITECTURES OFF)
enable_language(CUDA)
# CMake before 3.25.2 does not know how to ask nvcc for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
find_package(CUDAToolkit 12.5)
if(NOT CUDAToolkit_FOUND)
  message(STATUS "CUDA is older than 12.5: building without the CUDA back end")
  return()
endif()

include(architectures.cmake)

# From a region to machine code. It needs no device, so the tests use it too.
set(generator region/schedule.cpp region/source.cpp jit/nvrtc.cpp jit/code_cache.cpp
              libraries/shared_library.cpp)
list(TRANSFORM generator PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(embedded ${PROJECT_BINARY_DIR}/generated/kernel_headers.cc)
file(GLOB_RECURSE templates CONFIGURE_DEPENDS *.jit.cuh)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_SOURCE_DIR}/jit/embed.cmake
  DEPENDS jit/embed.cmake ${templates}
  DEPFILE ${embedded}.d)
set_source_files_properties(${embedded} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -Wno-overlength-strings)
add_library(octavo_cuda_generator OBJECT ${generator} ${embedded})
octavo_configure(octavo_cuda_generator)
target_include_directories(octavo_cuda_generator SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(octavo_cuda_generator PUBLIC octavo_expr PRIVATE ${CMAKE_DL_LIBS})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(loader.cpp|hopper/[^/]*)$")
list(REMOVE_ITEM sources ${generator})
add_library(octavo_cuda MODULE ${sources})
octavo_configure(octavo_cuda)
target_link_libraries(octavo_cuda PRIVATE octavo_cuda_generator octavo_runtime CUDA::cudart_static ${CMAKE_DL_LIBS})
target_link_options(octavo_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL
                    LINKER:--wrap=__cudaRegisterFatBinary)
add_dependencies(octavo_cuda_loader octavo_cuda)

# Only its headers are needed here. Without them, float convolutions run on our own plain kernel.
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(CUDNN_INCLUDE_DIR)
  target_include_directories(octavo_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  target_compile_definitions(octavo_cuda PRIVATE OCTAVO_CUDNN)
endif()

# Adds the .cu files of a folder to the module.
function(octavo_cuda_kernels folder architectures)
  file(GLOB kernels CONFIGURE_DEPENDS ${folder}/*.cu)
  add_library(octavo_cuda_${folder} OBJECT ${kernels})
  target_include_directories(octavo_cuda_${folder} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(octavo_cuda_${folder} PROPERTIES CUDA_ARCHITECTURES "${architectures}"
                        CUDA_VISIBILITY_PRESET hidden)
  target_compile_options(octavo_cuda_${folder} PRIVATE --fmad=false --expt-relaxed-constexpr ${ARGN})
  target_sources(octavo_cuda PRIVATE $<TARGET_OBJECTS:octavo_cuda_${folder}>)
endfunction()

foreach(folder kernels mma nodes pictures region training)
  octavo_cuda_kernels(${folder} "${architectures}")
endforeach()
if(NOT OCTAVO_CUDA_PTX_ONLY)
  octavo_cuda_kernels(hopper OFF -gencode=arch=compute_90a,code=sm_90a)
  file(GLOB launchers CONFIGURE_DEPENDS hopper/*.cpp)
  target_sources(octavo_cuda PRIVATE ${launchers})
  target_compile_definitions(octavo_cuda PRIVATE OCTAVO_HOPPER)
endif()
