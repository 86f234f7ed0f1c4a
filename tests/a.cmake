register_on_both(top system ${CUBATCH_PYTHON} test_top.py)
