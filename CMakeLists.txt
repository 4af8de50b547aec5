cmake_minimum_required(VERSION 3.25)
project(Ferrule VERSION 0.1.0 LANGUAGES CXX)

option(FERRULE_CUDA "Build the GPU target if the CUDA toolkit is found" ON)
option(FERRULE_ONEDNN "Use oneDNN for contractions on the CPU" ON)
option(FERRULE_TESTS "Build the tests" ON)
option(FERRULE_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${FERRULE_WERROR}>:-Werror>)
# g++ 12 reports overlaps inside std::string's operator+ that cannot happen.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

include(cmake/dependencies.cmake)
include(cmake/embed.cmake)
include(cmake/layer.cmake)
include(cmake/source_digest.cmake)

add_subdirectory(src)
if(FERRULE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
