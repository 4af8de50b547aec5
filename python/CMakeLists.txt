# The Python package. This folder also builds by itself, against a library that is built already:
#   cmake -S python -B DIR -DPython_EXECUTABLE=... -DFERRULE_LIBRARY=.../libferrule.so.0
# Either way the package can then be imported from this folder's build folder.
cmake_minimum_required(VERSION 3.25)
if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  project(FerrulePython LANGUAGES CXX)
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_BUILD_TYPE Release)
  find_library(FERRULE_LIBRARY NAMES libferrule.so.0 REQUIRED)
  add_library(ferrule_shared SHARED IMPORTED)
  set_target_properties(ferrule_shared PROPERTIES
    IMPORTED_LOCATION ${FERRULE_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/../include)
elseif(NOT SKBUILD AND NOT Python_EXECUTABLE)
  # `make build` needs no Python; `make test` installs this one.
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.deps/venv/bin/python)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import nanobind" RESULT_VARIABLE lacks_nanobind ERROR_QUIET)
  if(lacks_nanobind)
    return()
  endif()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS extension/*.cpp)
nanobind_add_module(ferrule_python NB_SUPPRESS_WARNINGS NB_DOMAIN ferrule ${sources})
target_link_libraries(ferrule_python PRIVATE ferrule_shared)
set_target_properties(ferrule_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/ferrule
  INSTALL_RPATH $ORIGIN/lib)

if(SKBUILD)
  # The wheel's `ferrule` folder is the prefix of the whole installation.
  install(TARGETS ferrule_python LIBRARY DESTINATION .)
  install(FILES _ferrule_command.py DESTINATION ${SKBUILD_PLATLIB_DIR})
  return()
endif()

# Links, so that an edit needs no build.
file(GLOB names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ferrule/*)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/ferrule)
foreach(name IN LISTS names)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
endforeach()
if(TARGET ferrule)
  # The command, where a wheel has it.
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${CMAKE_CURRENT_BINARY_DIR}/ferrule/bin SYMBOLIC)
endif()
