octavo_library(engine PUBLIC octavo_compiler
               PRIVATE octavo_onnx octavo_reference octavo_cpu octavo_cuda_loader)
