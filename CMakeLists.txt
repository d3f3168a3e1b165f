cmake_minimum_required(VERSION 3.22)
project(octavo VERSION 0.1.0 LANGUAGES CXX)

option(OCTAVO_CUDA "Build the CUDA back end when nvcc is found" ON)
option(OCTAVO_TESTS "Build the tests and benchmarks" ON)
option(OCTAVO_UNITY "Compile each folder as one unit: faster from cold, slower to edit" ON)
option(OCTAVO_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(OCTAVO_FUZZ "Build the libFuzzer targets, with Clang" OFF)
option(OCTAVO_WERROR "Treat warnings as errors" OFF)
set(OCTAVO_PYTHON "" CACHE FILEPATH "A Python with nanobind, to build the package for")
if(SKBUILD)
  set(OCTAVO_PYTHON ${Python_EXECUTABLE})
endif()

include(cmake/Toolchain.cmake)
include(cmake/Targets.cmake)

find_package(fmt REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Threads REQUIRED)

# The order is the architecture: a folder includes only the folders before it.
set(OCTAVO_FOLDERS
    base tensor graph data ops onnx passes runtime compiler autodiff
    backends/reference backends/cpu backends/cuda
    engine inspect calibrate compare quantize finetune report api)
list(TRANSFORM OCTAVO_FOLDERS PREPEND src/ OUTPUT_VARIABLE folders)
list(APPEND folders cli)
if(OCTAVO_PYTHON)
  list(APPEND folders python)
endif()
if(OCTAVO_FUZZ)
  list(APPEND folders fuzz)
endif()
if(OCTAVO_TESTS)
  enable_testing()
  list(APPEND folders tests bench)
endif()
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
