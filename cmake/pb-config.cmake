# What find_package(pb) reads. It defines:
#   pb::pb       the compiler and the runtime, as a static library
#   pb::runtime  the runtime alone, as a static library
#   pb::shared   the compiler and the runtime, as a shared library
#   pb::command  the pb command
# and the function pb_add_model.
include("${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake")
if(pb_missing)
  set(pb_FOUND FALSE)
  string(CONCAT pb_NOT_FOUND_MESSAGE "pb needs ${pb_missing}. "
                "On Debian or Ubuntu: apt install zlib1g-dev libcjson-dev")
  return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/pb-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/add_model.cmake")
