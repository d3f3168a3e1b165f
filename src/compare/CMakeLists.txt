octavo_library(compare PUBLIC octavo_engine octavo_data)
