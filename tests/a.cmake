register_on_both(top system ${CUBATCH_PYTHON} test_top.py)
register_on_both(softmax system ${CUBATCH_PYTHON} test_softmax.py)
register_on_both(antialias system ${CUBATCH_PYTHON} test_antialias.py)
register_on_both(cli_classes system ${CUBATCH_PYTHON} test_cli_classes.py)
