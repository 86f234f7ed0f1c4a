build_test(onnx unit)
# It has no label "threads", because ThreadSanitizer cannot see the atomics inside ONNX Runtime.
register_on_both(onnx unit ${with_models} $<TARGET_FILE:test_onnx>)
if(NOT CUBATCH_SANITIZE)
  register(onnx_api unit ${CMAKE_CURRENT_SOURCE_DIR}/models/check_api.sh ${CMAKE_C_COMPILER})
endif()
