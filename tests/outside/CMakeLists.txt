# A project of someone else's, which knows only the installed files.
cmake_minimum_required(VERSION 3.18)
project(outside C CXX)
find_package(cubatch 0.1 REQUIRED)

configure_file(user.c user.cpp COPYONLY)
add_executable(from_c user.c)
add_executable(from_cpp ${CMAKE_CURRENT_BINARY_DIR}/user.cpp)
target_link_libraries(from_c PRIVATE cubatch::cubatch)
target_link_libraries(from_cpp PRIVATE cubatch::cubatch)
