register_on_both(cli_models system ${with_models} ${CUBATCH_PYTHON} test_cli_models.py)
