kiln_test(config kiln_config kiln_ops kiln_graph kiln_reference kiln_base)
