# ferrule_embed(TARGET FUNCTION FOLDER PATTERN) defines, in TARGET, `std::span<const EmbeddedFile> FUNCTION()`:
# the text files under FOLDER that match PATTERN. FUNCTION is spelled with its namespace.
function(ferrule_embed target function folder pattern)
  string(REGEX MATCH "^(.+)::(.+)$" _ ${function})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${CMAKE_MATCH_2}.cpp)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/${pattern})
  list(TRANSFORM names PREPEND ${folder}/ OUTPUT_VARIABLE paths)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DNAMESPACE=${CMAKE_MATCH_1} -DFUNCTION=${CMAKE_MATCH_2} -DFOLDER=${folder}
            "-DNAMES=${names}" -DOUTPUT=${output} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${paths} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  set(entries "")
  foreach(name IN LISTS NAMES)
    file(READ ${FOLDER}/${name} text)
    string(FIND "${text}" ")ferrule_file\"" terminator)
    if(terminator GREATER -1)
      message(FATAL_ERROR "${FOLDER}/${name} holds the text that would end its string literal")
    endif()
    string(APPEND entries "{\"${name}\", R\"ferrule_file(${text})ferrule_file\"},\n")
  endforeach()
  list(LENGTH NAMES count)
  file(WRITE ${OUTPUT} "#include <array>
#include <span>

#include \"base/embedded_file.hpp\"

namespace ${NAMESPACE} {
std::span<const EmbeddedFile> ${FUNCTION}() {
  static constexpr std::array<EmbeddedFile, ${count}> files = {{\n${entries}}};
  return files;
}
}
")
endif()
