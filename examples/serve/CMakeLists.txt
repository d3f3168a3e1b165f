cmake_minimum_required(VERSION 3.22)
project(serve LANGUAGES CXX)

find_package(octavo 0.1 REQUIRED)
add_executable(serve serve.cpp)
target_link_libraries(serve PRIVATE octavo::octavo)
