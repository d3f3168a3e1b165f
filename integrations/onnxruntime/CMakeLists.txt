# This header came with ONNX Runtime 1.23. The hint is where make ort-headers puts it.
find_path(OCTAVO_ORT_INCLUDE onnxruntime_ep_c_api.h HINTS ${PROJECT_SOURCE_DIR}/.venv/onnxruntime/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session DOC "The folder of ONNX Runtime's headers")
if(NOT OCTAVO_ORT_INCLUDE)
  message(STATUS "No headers of ONNX Runtime 1.23 or later: building without its provider")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(octavo_onnxruntime MODULE ${sources})
octavo_configure(octavo_onnxruntime)
target_include_directories(octavo_onnxruntime PRIVATE ${PROJECT_SOURCE_DIR}/integrations)
target_include_directories(octavo_onnxruntime SYSTEM PRIVATE ${OCTAVO_ORT_INCLUDE})
target_link_libraries(octavo_onnxruntime PRIVATE octavo_inspect octavo_onnx ${CMAKE_DL_LIBS})
# It is never unloaded, since its threads outlive it.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(octavo_onnxruntime PRIVATE LINKER:--no-undefined LINKER:-z,nodelete
                    LINKER:--version-script=${exports})
set_target_properties(octavo_onnxruntime PROPERTIES LINK_DEPENDS ${exports})

if(OCTAVO_TESTS)
  add_library(ort_custom_operator MODULE ${PROJECT_SOURCE_DIR}/tests/onnxruntime/custom_operator.cpp)
  target_include_directories(ort_custom_operator SYSTEM PRIVATE ${OCTAVO_ORT_INCLUDE})
  target_compile_options(ort_custom_operator PRIVATE -O0)
endif()

if(NOT SKBUILD)
  # Beside the CUDA back end, where it looks for that.
  include(GNUInstallDirs)
  install(TARGETS octavo_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/octavo)
endif()
