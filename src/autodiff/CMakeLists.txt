octavo_library(autodiff PUBLIC octavo_compiler)
# Its many small files share their headers, so one unit is several times quicker to build.
set_target_properties(octavo_autodiff PROPERTIES UNITY_BUILD ON)
