find_package(CLI11 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(octavo ${sources})
octavo_configure(octavo)
target_include_directories(octavo PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(octavo PRIVATE octavo_api CLI11::CLI11)
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(octavo PRIVATE -O0)
