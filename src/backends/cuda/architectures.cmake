# Sets `architectures`, the targets of the portable kernels, as CMAKE_CUDA_ARCHITECTURES spells them.
#
# Every default has PTX for 7.5 and 8.0. The driver compiles that for a GPU with no code of its own, such as an
# Orin, and OCTAVO_CUDA_AS runs it on a newer GPU.

if(OCTAVO_CUDA_PTX_ONLY)
  set(architectures 75-virtual)
elseif(OCTAVO_CUDA_ARCHITECTURES STREQUAL "all")
  set(architectures 75 80 86-real 87-real 89-real 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100-real 120-real)
  endif()
elseif(OCTAVO_CUDA_ARCHITECTURES)
  set(architectures ${OCTAVO_CUDA_ARCHITECTURES})
else()
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader OUTPUT_VARIABLE present
                  ERROR_QUIET)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
  string(REPLACE "." "" present "${present}")
  string(REGEX MATCHALL "[0-9]+" present "${present}")
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  set(architectures "")
  foreach(capability IN LISTS present)
    if(capability GREATER_EQUAL 75 AND capability IN_LIST known)
      list(APPEND architectures ${capability}-real)
    endif()
  endforeach()
  if(architectures)
    list(REMOVE_DUPLICATES architectures)
    list(APPEND architectures 75-virtual 80-virtual)
  else()
    set(architectures 75 80 90)
  endif()
endif()
