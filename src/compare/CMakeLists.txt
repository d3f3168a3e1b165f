octavo_library(compare PUBLIC octavo_tasks octavo_calibrate
               PRIVATE octavo_inspect octavo_onnx octavo_passes)
set_source_files_properties(rewritten.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
