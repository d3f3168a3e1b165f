set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The program finds the CUDA back end beside itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Folders that hold hot loops ask for -O3 themselves.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(OCTAVO_CCACHE ccache)
if(OCTAVO_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${OCTAVO_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${OCTAVO_CCACHE})
endif()

# A contracted multiply-add rounds once where the epilogue's definition rounds twice, or the reverse.
set(octavo_cxx_options -ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 raises these falsely inside std::string and std::optional.
  list(APPEND octavo_cxx_options -Wno-restrict -Wno-maybe-uninitialized)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND OCTAVO_UNITY)
  # A unity build includes each source file, so GCC takes its anonymous namespace for a header's.
  set(octavo_unity_test_options -Wno-subobject-linkage)
endif()
if(OCTAVO_WERROR)
  list(APPEND octavo_cxx_options -Werror)
endif()
if(OCTAVO_SANITIZE)
  list(APPEND octavo_cxx_options -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(OCTAVO_FUZZ)
  list(APPEND octavo_cxx_options -fsanitize=fuzzer-no-link)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${octavo_cxx_options}>")
