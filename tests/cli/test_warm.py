import pytest

from harness import EXAMPLE, MLP, Kiln

HARMONICS = {"otype": "SphericalHarmonics", "degree": 2}
KERNEL = '#include "scale.h"\nextern "C" __global__ void scale(float* x) { x[threadIdx.x] *= SCALE + EXTRA; }\n'


def test_a_second_process_hits_the_cache_and_never_loads_nvrtc(kiln: Kiln) -> None:
    command = ("warm", kiln.write("mlp.json", MLP), "--arch", "sm_90")
    assert kiln.loads_nvrtc(*command)
    assert not kiln.loads_nvrtc(*command)
    assert kiln.report(*command) == {"compiled": 0, "cached": 2, "failed": 0}


def test_passes(kiln: Kiln) -> None:
    command = ("warm", kiln.write("mlp.json", MLP), "--arch", "sm_86", "--passes")
    kiln.run(*command, "infer")
    assert kiln.report(*command, "train,backward,second")["compiled"] > 0
    everything = kiln.report(*command, "all")
    assert everything["compiled"] == 0
    assert everything["cached"] > 1


def test_architectures_and_sweeps_multiply(kiln: Kiln) -> None:
    config = kiln.write("mlp.json", MLP)
    sweep = kiln.report("warm", "--arch", "sm_75,sm_86", "--set", "network.n_neurons=16,32", config, "-j", 3)
    # The configs of an architecture share one unit.
    assert (sweep["compiled"], sweep["cached"]) == (6, 2)
    everywhere = kiln.report("warm", config, "--arch", "all")
    assert (everywhere["compiled"], everywhere["cached"]) == (20, 4)


def test_a_bad_config_in_a_folder_does_not_stop_the_others(kiln: Kiln) -> None:
    kiln.write("configs/bad.json", "{")
    kiln.write("configs/deeper/good.json", MLP)
    kiln.write("configs/notes.txt", "not a config")
    kiln.write("configs/.editor/settings.json", "nor this")
    result = kiln.run("warm", "configs", "--arch", "sm_80", status=2)
    assert "bad.json" in result.stderr
    assert result.stdout == "2 compiled, 0 already cached, 1 failed\n"


def test_an_empty_folder(kiln: Kiln) -> None:
    assert "no .json file" in kiln.refuse("warm", ".", "--arch", "sm_80")


def test_own_kernel(kiln: Kiln) -> None:
    kiln.write("headers/scale.h", "#define SCALE 2\n")
    command = ("warm", "--kernel", kiln.write("k.cu", KERNEL), "--entry", "scale", "-Iheaders", "--arch", "sm_80")
    assert "EXTRA" in kiln.run(*command, status=1).stderr
    assert kiln.report(*command, "-DEXTRA=1")["compiled"] == 1
    assert kiln.report(*command, "-D", "EXTRA=1")["cached"] == 1
    assert kiln.report(*command, "-DEXTRA=2")["compiled"] == 1
    assert kiln.report(*command, "-DEXTRA=2", "--debug")["compiled"] == 1


def test_own_kernel_with_options_headers_and_an_include_id(kiln: Kiln) -> None:
    header = kiln.write("headers/scale.h", "#define SCALE 2\n")
    command = ("warm", "--kernel", kiln.write("k.cu", KERNEL), "--entry", "scale", "-DEXTRA=1", "--arch", "sm_80")
    assert kiln.report(*command, "--header", f"scale.h={header}")["compiled"] == 1
    assert "NAME=FILE" in kiln.refuse(*command, "--header", header)
    assert kiln.report(*command, "-Iheaders", "--include-id", "v1")["compiled"] == 1
    assert kiln.report(*command, "--include-id", "v1")["cached"] == 1
    assert kiln.report(*command, "-Iheaders", "--include-id", "v1", "--nvrtc-option=--use_fast_math")["compiled"] == 1
    assert "no linker" in kiln.run(*command, "--nvrtc-option", "-rdc=true", status=2).stderr


def test_own_kernel_with_a_model(kiln: Kiln) -> None:
    source = 'extern "C" __global__ void shade(kiln::Params params, float* y) { *y = colour(params, {})[2]; }'
    command = ("warm", "--kernel", kiln.write("k.cu", source), "--entry", "shade", "--arch", "sm_80")
    config = kiln.write("mlp.json", MLP)
    assert kiln.report(*command, "--model", f"colour={config}")["compiled"] == 3
    assert kiln.report("warm", config, "--arch", "sm_80", "--cache-only")["cached"] == 2
    assert "not in the cache" in kiln.refuse(
        *command, f"--model=colour={config}", "--passes=train", "--cache-only", "-j1", status=1
    )
    assert "NAME=FILE" in kiln.refuse(*command, "--model", config)


def test_each_model_of_a_kernel_has_its_own_sizes_and_sections(kiln: Kiln) -> None:
    source = """extern "C" __global__ void shade(kiln::Params p, float* y) {
        static_assert(sizeof(a(p, {1, 2})) == 4 * 5 && sizeof(b(p, {1, 2, 3})) == 4 * 9);
    }"""
    config = kiln.write("two.json", {"encoding": {"otype": "Identity"}, "network": {}, "view": HARMONICS})
    command = ("inspect", "--kernel", kiln.write("k.cu", source), "--entry", "shade", "--arch", "sm_80")
    models = (f"--model=a={config}", f"--model=b={config}", "--in-dims=2", "--model-flag=a.out-dims=5")
    of_b = [f"--model-flag=b.{flag}" for flag in ("in-dims=3", "encoding=view", "only=encoding", "set=view.degree=3")]
    assert kiln.report(*command, *models, *of_b)["name"] == "shade"
    assert "static assertion" in kiln.run(*command, *models, *of_b[:-1], status=1).stderr
    assert "name of a --model" in kiln.refuse(*command, *models, "--model-flag=c.in-dims=3")
    assert "--colour" in kiln.refuse(*command, *models, "--model-flag=a.colour=3")
    assert "--in-dims" in kiln.refuse(*command, *models, "--model-flag=a.in-dims=0")


def test_inspect_shows_what_a_kernel_takes(kiln: Kiln) -> None:
    source = """extern "C" __global__ void turn(float* x, int i) {
        __shared__ float shared[96];
        float own[50];
        for (int j = 0; j < i; ++j) own[j] = shared[threadIdx.x] = x[j];
        __syncthreads();
        *x = shared[i] + own[threadIdx.x];
    }"""
    command = ("inspect", "--kernel", kiln.write("k.cu", source), "--entry", "turn", "--arch", "sm_86")
    report = kiln.report(*command)
    assert (report["arch"], report["shared_bytes"], report["spill_bytes"]) == ("sm_86", 384, 0)
    assert report["stack_bytes"] >= 200
    assert f"turn {report['registers']} 384" in " ".join(kiln.run(*command).stdout.split())
    assert "a config or --kernel" in kiln.refuse("inspect")


def test_cache_dir_flag_wins_over_the_environment(kiln: Kiln) -> None:
    kiln.run("warm", kiln.write("mlp.json", MLP), "--arch", "sm_80", "--cache-dir", "other")
    assert any(file.is_file() for file in (kiln.folder / "other").rglob("*"))
    assert not (kiln.folder / "cache").exists()


def test_an_unwritable_cache_or_no_compiler_fails(kiln: Kiln) -> None:
    command = ("warm", kiln.write("mlp.json", MLP), "--arch", "sm_80")
    assert "a-file" in kiln.refuse(*command, "--cache-dir", kiln.write("a-file", ""), status=1)
    kiln.env["KILN_NVRTC"] = str(kiln.folder / "absent.so")
    assert "absent.so" in kiln.refuse(*command, status=1)


@pytest.mark.gpu
def test_without_arch_it_compiles_for_the_gpu(kiln: Kiln) -> None:
    assert kiln.report("warm", EXAMPLE)["compiled"] > 0
    assert kiln.report("inspect", EXAMPLE)["arch"].startswith(kiln.report("doctor")["gpu"]["arch"])
    assert kiln.report("warm", EXAMPLE)["compiled"] == 0
