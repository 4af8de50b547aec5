# Defines ferrule_onednn: the system's oneDNN if it is a 3.x on OpenMP, or else Intel's wheel in .deps/onednn.

function(ferrule_suitable_onednn result include)
  file(STRINGS ${include}/oneapi/dnnl/dnnl_version.h version REGEX "define DNNL_VERSION_MAJOR +3$")
  # Any other thread pool would fight ours for the cores.
  file(STRINGS ${include}/oneapi/dnnl/dnnl_config.h runtime REGEX "define DNNL_CPU_RUNTIME DNNL_RUNTIME_OMP")
  if(NOT version OR NOT runtime)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_path(onednn_include oneapi/dnnl/dnnl_version.h VALIDATOR ferrule_suitable_onednn NO_CACHE)
if(onednn_include)
  find_library(onednn_library libdnnl.so.3 HINTS ${onednn_include}/../lib NO_CACHE)
endif()

if(NOT onednn_library)
  set(onednn_include ${PROJECT_SOURCE_DIR}/.deps/onednn/include)
  set(onednn_library ${PROJECT_SOURCE_DIR}/.deps/onednn/lib/libdnnl.so.3)
  if(NOT EXISTS ${onednn_library})
    execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/fetch_onednn.sh)
  endif()
  if(NOT EXISTS ${onednn_library})
    message(FATAL_ERROR "oneDNN 3 is missing. Run `make setup`, or configure with -DFERRULE_ONEDNN=OFF")
  endif()
endif()

add_library(ferrule_onednn SHARED IMPORTED GLOBAL)
set_target_properties(ferrule_onednn PROPERTIES
  IMPORTED_LOCATION ${onednn_library}
  INTERFACE_INCLUDE_DIRECTORIES ${onednn_include})
