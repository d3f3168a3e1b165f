find_package(nlohmann_json REQUIRED)
octavo_library(report PUBLIC octavo_tensor PRIVATE nlohmann_json::nlohmann_json)
