# The tests of models. None has the label "threads", because ThreadSanitizer cannot see the atomics
# inside ONNX Runtime.
set(with_models ${CMAKE_CURRENT_SOURCE_DIR}/models/with_models.sh)
build_test(onnx unit)
register_on_both(onnx unit ${with_models} $<TARGET_FILE:test_onnx>)
build_test(model_calls system fixture)
register_on_both(model_calls system ${with_models} $<TARGET_FILE:test_model_calls>)
register_on_both(model_files system ${CUBATCH_PYTHON} test_model_files.py)
register_on_both(model_loading system ${CUBATCH_PYTHON} test_model_loading.py)
register_on_both(cli_models system ${with_models} ${CUBATCH_PYTHON} test_cli_models.py)

if(NOT CUBATCH_SANITIZE)
  register(onnx_api unit ${CMAKE_CURRENT_SOURCE_DIR}/models/check_api.sh ${CMAKE_C_COMPILER})
  register_on_both(real_models python ${check} real_models)
  register_on_both(model_trouble python ${check} model_trouble)
  register(model_pressure.cuda gpu ${check} model_pressure cuda)
  set_tests_properties(model_pressure.cuda PROPERTIES RUN_SERIAL TRUE)
endif()
