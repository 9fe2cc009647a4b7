"""--encoding, --network and --strict."""

from harness import MLP, Kiln, random_array

SECTIONS = {
    "n_input_dims": 3,
    "n_output_dims": 3,
    "encoding": {"otype": "HashGrid"},
    "network": {"n_neurons": 16},
    "dir_encoding": {"otype": "SphericalHarmonics", "degree": 4},
    "rgb_network": {"n_neurons": 32, "n_hidden_layers": 1},
}
PICKS = ("--encoding", "dir_encoding", "--network", "rgb_network")


def test_picked_sections_give_the_model_of_a_file_that_holds_only_them(kiln: Kiln) -> None:
    kiln.save("x.npy", random_array(5, 3))
    alone = {**SECTIONS, "encoding": SECTIONS["dir_encoding"], "network": SECTIONS["rgb_network"]}
    wanted = kiln.output_of(kiln.infer_command(alone))
    assert (kiln.output_of(kiln.infer_command(SECTIONS, *PICKS, "--strict")) == wanted).all()
    assert '"rgb_network"' in kiln.refuse(*kiln.infer_command(SECTIONS, "--network", "colour"))


def test_a_checkpoint_keeps_the_sections_that_were_picked(kiln: Kiln) -> None:
    data = ("--input", kiln.save("x.npy", random_array(5, 3)), "--target", "x.npy", "--steps", 0, "--device", "cpu")
    kiln.run("fit", kiln.write("c.json", SECTIONS), *PICKS, *data, "--save", "m.safetensors")
    inspect = ("inspect", "m.safetensors", "--device", "cpu")
    assert kiln.report(*inspect, "--strict")["n_params"] == 16 * 32 + 32 * 16
    assert "holds one model" in kiln.refuse(*inspect, *PICKS)
    assert "did you mean network.n_neurons?" in kiln.refuse(*inspect, "--set", "network.n_nuerons=8")


def test_strict_turns_a_warning_into_an_error(kiln: Kiln) -> None:
    inspect = ("inspect", kiln.write("c.json", {**MLP, "optimiser": {}}), "--device", "cpu")
    warning = 'c.json: optimiser: unknown key, ignored; did you mean "optimizer"? (line 1)'
    assert f"kiln: warning: {warning}" in kiln.run(*inspect).stderr
    assert warning in kiln.refuse(*inspect, "--strict")
