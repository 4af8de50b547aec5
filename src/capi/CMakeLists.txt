file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ferrule_shared SHARED ${sources})
target_include_directories(ferrule_shared PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(ferrule_shared PRIVATE ferrule_api)
set_source_files_properties(library.cpp PROPERTIES COMPILE_DEFINITIONS FERRULE_VERSION="${PROJECT_VERSION}")

# Releases only add to the interface, so the SONAME never changes. The library is never unloaded, since it
# leaves handlers for fork and thread-local data behind.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(ferrule_shared PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs LINKER:-z,nodelete)
set_target_properties(ferrule_shared PROPERTIES
  OUTPUT_NAME ferrule
  EXPORT_NAME ferrule
  SOVERSION 0
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${exports})
