register_on_both(model_files system ${CUBATCH_PYTHON} test_model_files.py)
register_on_both(model_loading system ${CUBATCH_PYTHON} test_model_loading.py)
