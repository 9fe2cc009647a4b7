kiln_test(folders)
