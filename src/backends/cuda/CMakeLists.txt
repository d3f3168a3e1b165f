add_library(octavo_cuda_loader STATIC loader.cpp)
octavo_configure(octavo_cuda_loader)
target_link_libraries(octavo_cuda_loader PUBLIC octavo_runtime PRIVATE ${CMAKE_DL_LIBS})
