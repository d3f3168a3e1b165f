octavo_test(engine octavo_engine octavo_onnx)
