# ferrule_layer(FOLDER DEPENDENCY...) makes the sources under src/FOLDER the library ferrule_FOLDER.
function(ferrule_layer folder)
  string(REPLACE "/" "_" name "ferrule_${folder}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  list(TRANSFORM ARGN PREPEND ferrule_)
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()
