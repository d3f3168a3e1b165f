octavo_library(tensor PUBLIC octavo_base)
