add_executable(bench_gpu_layers gpu_layers.cpp gpu_networks.cpp ${PROJECT_SOURCE_DIR}/tests/backends/program_maker.cpp)
octavo_configure(bench_gpu_layers)
target_link_libraries(bench_gpu_layers PRIVATE octavo_cuda_loader octavo_test_support)
add_executable(bench_cpu_layers cpu_layers.cpp)
octavo_configure(bench_cpu_layers)
target_link_libraries(bench_cpu_layers PRIVATE octavo_cpu)
add_executable(bench_serving serving.cpp allocation_count.cpp)
octavo_configure(bench_serving)
target_link_libraries(bench_serving PRIVATE octavo_api ${CMAKE_DL_LIBS})
add_executable(bench_pictures pictures.cpp)
octavo_configure(bench_pictures)
target_link_libraries(bench_pictures PRIVATE octavo_api)
add_executable(bench_regions regions.cpp)
octavo_configure(bench_regions)
target_link_libraries(bench_regions PRIVATE octavo_engine octavo_test_support)

# CUDA is a language of the back end's folder alone.
if(TARGET octavo_cuda)
  set(peak ${PROJECT_BINARY_DIR}/bench_mma_peak)
  add_custom_command(
    OUTPUT ${peak}
    COMMAND ${CMAKE_CUDA_COMPILER} -O2 -gencode=arch=compute_75,code=compute_75 -gencode=arch=compute_80,code=compute_80
            -o ${peak} ${CMAKE_CURRENT_SOURCE_DIR}/mma_peak.cu
    DEPENDS mma_peak.cu)
  add_custom_target(octavo_mma_peak ALL DEPENDS ${peak})
endif()
