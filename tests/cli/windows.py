"""The tests that are skipped under Wine, by the reason. Each pattern matches the start of FILE::TEST[CASE]."""

LEFT_OUT = {
    "the Windows build has no libzip, libcsv, libjpeg or libexif": [
        r"test_fit.py::.*\.jpg\]",
        "test_csv.py",
        "test_npz.py",
        r"test_input_range.py::.*\.csv\]",
        "test_experiments.py::test_every_format_trains_the_same_model",
        r"test_outputs.py::test_a_file_has_one_role.*t\.csv",
        "test_pictures.py::test_orientation",
        "test_pictures.py::test_a_jpeg",
    ],
    "the mock of the driver is a Linux library": [
        "test_tune.py",
        "test_bundles.py::test_a_miss_names_its_true_cause",
        r".*\[mock",
    ],
    "Wine does not run under ulimit or prlimit": [
        "test_file_limits.py",
        "test_limits.py",
        ".*::test_a_failed_write_keeps",
        "test_outputs.py::test_the_draft_of_a_private_file_is_private",
    ],
    "of the signals, only Ctrl-C reaches a program under Wine": [
        r"test_fit.py::test_an_interrupt_saves_first\[cpu-(1|15)\]",
        "test_fit.py::test_a_closed_pipe_saves_first",
        "test_fit.py::test_nohup_keeps_training",
    ],
    "it needs POSIX permissions, or symbolic links that mingw can read": [
        "test_cache.py::test_the_default_folder_is_the_owners_alone",
        "test_infer.py::test_where_the_output_goes",
        "test_outputs.py::test_a_link_to_a_new_file_is_written_through",
        "test_outputs.py::test_a_file_has_one_role.*(here/new|ahead|twin)",
    ],
    "Windows forbids such a file name, or so long a command": [
        "test_experiments.py::test_any_name_is_only_text_in_the_plot",
        "test_experiments.py::test_mistakes_are_refused_before_any_run",
        "test_terminal.py::test_names_and_values_of_configs",
        "test_terminal.py::test_a_compilers_log_and_the_cache",
    ],
    "the examples and the benchmarks' scripts are not built for Windows": [
        ".*::test_the_example_program",
        "test_bench_scripts.py",
    ],
}
