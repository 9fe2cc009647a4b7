kiln_test(plan kiln)
