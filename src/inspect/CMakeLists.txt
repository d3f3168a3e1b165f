octavo_library(inspect PUBLIC octavo_runtime)
