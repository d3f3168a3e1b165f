octavo_library(graph PUBLIC octavo_tensor)
