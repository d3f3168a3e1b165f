# The tests take the objects, so that they can make their engines with the same copy of the code.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(octavo_capi OBJECT ${sources})
octavo_configure(octavo_capi)
target_link_libraries(octavo_capi PRIVATE octavo_engine)

add_library(octavo_c SHARED)
target_link_libraries(octavo_c PRIVATE octavo_capi)
target_include_directories(octavo_c INTERFACE ${PROJECT_SOURCE_DIR}/include)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(octavo_c PROPERTIES OUTPUT_NAME octavo SOVERSION 1 LINK_DEPENDS ${exports})
# It is never unloaded, since its threads and the CUDA back end outlive every engine.
target_link_options(octavo_c PRIVATE LINKER:--version-script=${exports},--no-undefined,-z,nodelete)
