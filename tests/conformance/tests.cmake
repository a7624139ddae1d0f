file(GLOB conformance_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
list(FILTER conformance_sources EXCLUDE REGEX "_test\\.c$")
target_sources(conformance_backends_test PRIVATE ${conformance_sources})
