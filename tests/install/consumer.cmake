# The CMakeLists.txt of a project that uses an installed pb.
cmake_minimum_required(VERSION 3.21)
project(consumer C)
find_package(pb 0.1 REQUIRED)

add_executable(compile compile.c)
target_link_libraries(compile pb::pb)
add_executable(compile_shared compile.c)
target_link_libraries(compile_shared pb::shared)
add_executable(run run.c)
target_link_libraries(run pb::runtime m)
