kiln_test(compile kiln)
