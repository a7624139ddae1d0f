# The Python tests of this folder run it when PB_TEST_TARGET is "interpreter".
add_executable(onnx_interpret onnx/interpret.c)
target_link_libraries(onnx_interpret PRIVATE test_support)
