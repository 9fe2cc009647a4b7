kiln_test(reference kiln_reference kiln_config kiln_base)
