# cmake -S examples/cpp -B out -DCMAKE_PREFIX_PATH=PREFIX && cmake --build out
cmake_minimum_required(VERSION 3.16)
project(ReadDigit LANGUAGES CXX)

find_package(Ferrule 0.1 REQUIRED)

add_executable(read_digit read_digit.cpp)
target_link_libraries(read_digit PRIVATE Ferrule::ferrule)
target_compile_features(read_digit PRIVATE cxx_std_17)
