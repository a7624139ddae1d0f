# The rules of cmake --install. Every installed file finds the others relative to itself, so the
# tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set_target_properties(pb_runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(pb_shared PROPERTIES EXPORT_NAME shared)
set_target_properties(pb_command PROPERTIES EXPORT_NAME command)
install(TARGETS pb pb_runtime pb_shared pb_command EXPORT pb-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)

if(NOT CMAKE_CROSSCOMPILING) # the command writes its own manual
  add_custom_command(OUTPUT pb.1 COMMAND pb_command --man > pb.1 DEPENDS pb_command)
  add_custom_target(pb_manual ALL DEPENDS pb.1)
  install(FILES ${PROJECT_BINARY_DIR}/pb.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pb)
write_basic_package_version_file(pb-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT pb-targets NAMESPACE pb:: DESTINATION ${package_folder})
install(FILES cmake/pb-config.cmake cmake/dependencies.cmake cmake/add_model.cmake
              ${PROJECT_BINARY_DIR}/pb-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_libraries "${CMAKE_INSTALL_FULL_LIBDIR}"
     "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
function(install_pkg_config name archive description)
  configure_file(pkgconfig/pb.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pkg_config(pb libpb.a "An embeddable tensor compiler")
install_pkg_config(pb-runtime libpb_runtime.a "Loads and runs the artifacts of pb")
