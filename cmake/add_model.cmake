# pb_add_model(NAME MODEL [FLAGS...])
#
# Compiles MODEL during the build, with those flags of `pb compile`. A target that links NAME can
# include NAME.h, and gets the model and pb's runtime.
function(pb_add_model name model)
  get_filename_component(model "${model}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/pb_models")
  set(archive "${folder}/lib${name}.a")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${archive}" "${folder}/${name}.h"
    COMMAND pb::command compile "${model}" --emit lib -o "${archive}" ${ARGN}
    DEPENDS pb::command "${model}"
    COMMENT "Compiling the model ${name}"
    VERBATIM)
  add_library(${name} INTERFACE "${folder}/${name}.h")
  target_include_directories(${name} INTERFACE "${folder}")
  target_link_libraries(${name} INTERFACE "${archive}" pb::runtime)
endfunction()
