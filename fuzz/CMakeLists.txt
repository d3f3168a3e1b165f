add_executable(octavo_fuzz targets.cpp)
octavo_configure(octavo_fuzz)
target_link_libraries(octavo_fuzz PRIVATE octavo_engine octavo_calibrate octavo_data octavo_onnx)
target_link_options(octavo_fuzz PRIVATE -fsanitize=fuzzer)
