file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp conv/*.cpp)
add_executable(ferrule ${sources})
target_link_libraries(ferrule PRIVATE ferrule_api)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS FERRULE_VERSION="${PROJECT_VERSION}")
# Optimising these header-only libraries would triple their compile time, for code that runs once.
set_source_files_properties(command_line.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)
