# The prefix can be moved: each file finds the others by a relative path.
#
#   runtime       the command, the library, and oneDNN unless it is the system's
#   development   the headers and the CMake package
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# oneDNN has a folder of its own, where it cannot shadow another program's copy.
set(private_libraries ${CMAKE_INSTALL_LIBDIR}/ferrule)
file(RELATIVE_PATH from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/ferrule)
set_target_properties(ferrule PROPERTIES INSTALL_RPATH $ORIGIN/${from_command})
set_target_properties(ferrule_shared PROPERTIES INSTALL_RPATH $ORIGIN/ferrule)

install(TARGETS ferrule COMPONENT runtime)
if(FERRULE_LINKS)
  list(TRANSFORM FERRULE_OTHER_NAMES PREPEND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ OUTPUT_VARIABLE links)
  install(FILES ${links} TYPE BIN COMPONENT runtime)
endif()
install(TARGETS ferrule_shared EXPORT FerruleTargets
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET ferrule_onednn)
  get_target_property(onednn ferrule_onednn IMPORTED_LOCATION)
  cmake_path(GET onednn PARENT_PATH onednn_folder)
  if(NOT onednn_folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
    file(REAL_PATH ${onednn} onednn)
    install(FILES ${onednn} DESTINATION ${private_libraries} RENAME libdnnl.so.3 COMPONENT runtime)
    # Its licence must travel with it.
    install(DIRECTORY ${onednn_folder}/../share/doc/onednn TYPE DOC COMPONENT runtime OPTIONAL)
  endif()
endif()

install(DIRECTORY include/ferrule TYPE INCLUDE COMPONENT development)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Ferrule)
install(EXPORT FerruleTargets NAMESPACE Ferrule:: FILE FerruleConfig.cmake DESTINATION ${package} COMPONENT development)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/FerruleConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/FerruleConfigVersion.cmake DESTINATION ${package} COMPONENT development)
