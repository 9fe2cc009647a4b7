kiln_test(reference kiln_reference kiln_config)
