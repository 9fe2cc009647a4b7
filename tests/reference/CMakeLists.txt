kiln_test(reference kiln_reference kiln_config kiln_ops kiln_graph kiln_base)
