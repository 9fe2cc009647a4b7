kiln_test(config kiln_config kiln_reference kiln_base)
