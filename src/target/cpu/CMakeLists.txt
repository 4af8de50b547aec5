ferrule_layer(target/cpu conv target_ref)

if(NOT FERRULE_ONEDNN)
  get_target_property(sources ferrule_target_cpu SOURCES)
  list(FILTER sources EXCLUDE REGEX "/onednn/[^/]*$")
  set_target_properties(ferrule_target_cpu PROPERTIES SOURCES "${sources}")
  return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/onednn.cmake)
target_link_libraries(ferrule_target_cpu PRIVATE ferrule_onednn)
set_source_files_properties(cpu.cpp PROPERTIES COMPILE_DEFINITIONS FERRULE_ONEDNN)

# Its plain loops pass over every weight, and GCC vectorises them only from -O3 on.
set_source_files_properties(gemm/balanced.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
