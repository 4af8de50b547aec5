file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(ferrule ${sources})
target_link_libraries(ferrule PRIVATE ferrule_api)
set_source_files_properties(main.cpp commands/doctor.cpp PROPERTIES COMPILE_DEFINITIONS FERRULE_VERSION="${PROJECT_VERSION}")
# Optimising these header-only libraries would triple their compile time, for code that runs once.
set_source_files_properties(command_line.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)
ferrule_embed(ferrule ferrule::cli::page_files ${CMAKE_CURRENT_SOURCE_DIR}/report *.css)

set(FERRULE_OTHER_NAMES migraphx-driver MIOpenDriver CACHE INTERNAL "")
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
foreach(name IN LISTS FERRULE_OTHER_NAMES)
  file(CREATE_LINK ferrule ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} SYMBOLIC)
endforeach()
