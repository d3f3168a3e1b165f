octavo_test(onnx octavo_onnx octavo_onnx_proto)

add_executable(onnx_driver driver/main.cpp)
octavo_configure(onnx_driver)
target_link_libraries(onnx_driver PRIVATE octavo_onnx octavo_passes)
