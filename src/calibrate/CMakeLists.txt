octavo_library(calibrate PUBLIC octavo_runtime)
target_compile_options(octavo_calibrate PRIVATE $<$<CONFIG:Release>:-O3 -fno-trapping-math>)
