find_package(GTest REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(ferrule_test_support STATIC ${support_sources})
target_include_directories(ferrule_test_support PUBLIC .)
target_link_libraries(ferrule_test_support PUBLIC ferrule_ops GTest::gtest)
add_library(ferrule_test_main OBJECT main.cpp)
target_link_libraries(ferrule_test_main PRIVATE GTest::gtest)

# ferrule_test(FOLDER LAYER...) makes the sources of tests/FOLDER the program test_FOLDER.
function(ferrule_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(test_${folder} ${sources})
  list(TRANSFORM ARGN PREPEND ferrule_)
  target_link_libraries(test_${folder} PRIVATE ferrule_test_main ferrule_test_support ${ARGN})
  # Tests name their data files from the project's root.
  add_test(NAME ${folder} COMMAND test_${folder} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

ferrule_test(base)
ferrule_test(database database)
ferrule_test(graph)
ferrule_test(ops)
ferrule_test(onnx import)
ferrule_test(fuzz api)
ferrule_test(passes passes)
ferrule_test(decode decode)
ferrule_test(plan api)
ferrule_test(model api)
ferrule_test(cpu target_cpu passes fuse runtime)
if(FERRULE_HAS_CUDA)
  ferrule_test(cuda target_cuda)
endif()
ferrule_test(targets api)
ferrule_test(tune api)

# It sees only what users do, so it links none of the layers. Its own speed does not matter.
file(GLOB capi_sources CONFIGURE_DEPENDS capi/*.cpp)
add_executable(test_capi ${capi_sources})
target_link_libraries(test_capi PRIVATE ferrule_test_main ferrule_shared GTest::gtest ${CMAKE_DL_LIBS})
target_compile_options(test_capi PRIVATE -O0)
add_test(NAME capi COMMAND test_capi WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# A test builds these against the installed package. They are here for the linter, which needs their commands.
enable_language(C)
add_library(ferrule_examples OBJECT EXCLUDE_FROM_ALL ../examples/cpp/read_digit.cpp
            ../examples/custom_operator/difference.c)
target_link_libraries(ferrule_examples PRIVATE ferrule_shared)

# scripts/fuzz configures this build type.
if(CMAKE_BUILD_TYPE STREQUAL Fuzz)
  # Of the api layer it takes only the readers, which spares it building the compiler.
  file(GLOB saved ${PROJECT_SOURCE_DIR}/src/api/saved/*.cpp)
  add_executable(fuzz_readers fuzz/entry.cpp fuzz/readers.cpp ${saved}
                              ${PROJECT_SOURCE_DIR}/src/api/source.cpp)
  target_link_libraries(fuzz_readers PRIVATE ferrule_import -fsanitize=fuzzer)
endif()

# Our own kernels are tested on every instruction set in one process, but oneDNN chooses one as it starts.
add_test(NAME cpu_onednn_avx2 COMMAND test_cpu --gtest_filter=MatMul.*:Conv.*)
set_tests_properties(cpu_onednn_avx2 PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
