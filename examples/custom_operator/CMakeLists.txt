# cmake -S examples/custom_operator -B out -DCMAKE_PREFIX_PATH=PREFIX && cmake --build out
cmake_minimum_required(VERSION 3.16)
project(Difference LANGUAGES C)

find_package(Ferrule 0.1 REQUIRED)

add_executable(difference difference.c)
target_link_libraries(difference PRIVATE Ferrule::ferrule)
