add_library(op_cases STATIC ops/cases.c ops/slopes.c)
target_link_libraries(op_cases PUBLIC test_support)

get_directory_property(op_tests TESTS)
list(FILTER op_tests INCLUDE REGEX "^ops_")
foreach(name IN LISTS op_tests)
  target_link_libraries(${name} PRIVATE op_cases)
endforeach()
