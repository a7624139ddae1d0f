add_library(op_cases STATIC ops/cases.c ops/slopes.c)
target_link_libraries(op_cases PUBLIC test_support)

file(GLOB op_tests CONFIGURE_DEPENDS ops/*_test.c)
foreach(source IN LISTS op_tests)
  get_filename_component(name ${source} NAME_WE)
  target_link_libraries(ops_${name} PRIVATE op_cases)
endforeach()
