kiln_pytest(cli)
