if(NOT FERRULE_HAS_CUDA)
  add_library(ferrule_target_cuda STATIC absent.cpp)
  target_link_libraries(ferrule_target_cuda PUBLIC ferrule_tune)
  return()
endif()

ferrule_layer(target/cuda conv)
set_source_files_properties(absent.cpp PROPERTIES HEADER_FILE_ONLY ON)
target_include_directories(ferrule_target_cuda SYSTEM PRIVATE ${FERRULE_CUDA_INCLUDE})
target_link_libraries(ferrule_target_cuda PRIVATE ${CMAKE_DL_LIBS})

cmake_path(GET FERRULE_CUDA_INCLUDE PARENT_PATH toolkit)
set_source_files_properties(driver/library.cpp PROPERTIES COMPILE_DEFINITIONS "FERRULE_TOOLKIT=\"${toolkit}\"")
set_source_files_properties(emulator/host_compiler.cpp PROPERTIES COMPILE_DEFINITIONS
                            "FERRULE_HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\"")

# Kernels are compiled when a model is, so the library carries their text.
ferrule_embed(ferrule_target_cuda ferrule::cuda::kernel_headers ${CMAKE_CURRENT_SOURCE_DIR}/kernels *.cuh)
