octavo_library(reference PUBLIC octavo_runtime PRIVATE octavo_ops)
target_compile_options(octavo_reference PRIVATE $<$<CONFIG:Release>:-O3>)
