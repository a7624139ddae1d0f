# Finds the libraries that pb links with, both for its own build and for find_package(pb), and
# lists those that it could not find in pb_missing.
find_package(Threads QUIET)
find_package(ZLIB QUIET)

# Not every distribution ships cJSON's own CMake package.
find_library(PB_CJSON_LIBRARY cjson)
if(PB_CJSON_LIBRARY AND NOT TARGET pb::cjson)
  add_library(pb::cjson UNKNOWN IMPORTED)
  set_target_properties(pb::cjson PROPERTIES IMPORTED_LOCATION "${PB_CJSON_LIBRARY}")
endif()

set(pb_missing "")
foreach(pb_dependency Threads::Threads ZLIB::ZLIB pb::cjson)
  if(NOT TARGET ${pb_dependency})
    list(APPEND pb_missing ${pb_dependency})
  endif()
endforeach()
