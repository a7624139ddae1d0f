# What the Python package carries, in pb/native: the library, the command, and cJSON, which unlike
# zlib a system cannot be expected to have. pyproject.toml builds with this.
set_target_properties(pb_shared PROPERTIES INSTALL_RPATH "$ORIGIN")
set_property(TARGET pb_shared PROPERTY SOVERSION)
set_target_properties(pb_command PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS pb_shared pb_command DESTINATION pb/native)

file(REAL_PATH "${PB_CJSON_LIBRARY}" cjson_file)
if(cjson_file MATCHES "(libcjson\\.so\\.[0-9]+)")
  install(FILES "${cjson_file}" DESTINATION pb/native RENAME ${CMAKE_MATCH_1})
endif()
