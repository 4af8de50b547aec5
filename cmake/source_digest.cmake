# ferrule_source_digest(TARGET) defines, in TARGET, `release_version()` and `source_digest()`. A saved program's cache
# holds only for the sources that made it, and builds between releases share a version. The front ends are left out,
# since they change no kernel and no weight.
function(ferrule_source_digest target)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/source_digest.cpp)
  set(folder ${PROJECT_SOURCE_DIR}/src)
  file(GLOB_RECURSE paths CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.hpp ${folder}/*.cuh)
  list(FILTER paths EXCLUDE REGEX "/src/(cli|capi)/")
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DVERSION=${PROJECT_VERSION} -DLIST=${output}.list -DOUTPUT=${output} -P
            ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${paths} ${output}.list ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  file(CONFIGURE OUTPUT ${output}.list CONTENT "${paths}" @ONLY)
  target_sources(${target} PRIVATE ${output})
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${LIST} paths)
  string(STRIP "${paths}" paths)
  set(digests "")
  foreach(path IN LISTS paths)
    file(SHA256 ${path} digest)
    string(APPEND digests ${digest})
  endforeach()
  string(SHA256 digest "${digests}")
  file(WRITE ${OUTPUT} "#include <string_view>

namespace ferrule {
std::string_view release_version() { return \"${VERSION}\"; }
std::string_view source_digest() { return \"${digest}\"; }
}
")
endif()
