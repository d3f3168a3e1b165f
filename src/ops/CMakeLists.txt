octavo_library(ops PUBLIC octavo_graph)
