octavo_library(passes PUBLIC octavo_ops)
# Its many small files share their headers, so one unit is several times quicker to build.
set_target_properties(octavo_passes PROPERTIES UNITY_BUILD ON)
