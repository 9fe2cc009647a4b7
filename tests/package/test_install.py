"""One build, linked and installed in three ways."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from outside import (
    BUILD,
    CONSUMER,
    CUDA_CONSUMER,
    NVCC,
    OTHER,
    ROOT,
    check_command,
    check_consumer,
    check_no_cuda_header_was_read,
    check_plugin,
    configure,
    needs_nvcc,
    run,
)

STRICT_C = ["-pedantic", "-Wall", "-Wextra", "-Wstrict-prototypes", "-Werror"]
only_in_full = pytest.mark.skipif(os.environ.get("KILN_TEST_FULL") != "1", reason="the C and Rust examples take --full")


@dataclass
class Install:
    kind: str
    linker: str
    prefix: Path
    lib: Path


def build(kind: str, linker: str, prefix: str, lib: str, include: str) -> None:
    configure(
        ROOT,
        BUILD,
        KILN_LIBRARY_TYPE=kind,
        CMAKE_EXE_LINKER_FLAGS=f"-fuse-ld={linker}",
        CMAKE_SHARED_LINKER_FLAGS=f"-fuse-ld={linker}",
        CMAKE_INSTALL_PREFIX=prefix,
        CMAKE_INSTALL_LIBDIR=lib,
        CMAKE_INSTALL_INCLUDEDIR=include,
    )
    run("cmake", "--build", BUILD, "--target", "kiln", "kiln_cli")


@pytest.fixture(scope="module")
def installs(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Install]:
    made = {}
    # As Nix does it: absolute folders, and here a slash too many.
    prefix = tmp_path_factory.mktemp("static")
    build("static", "bfd", f"{prefix}/", f"{prefix}/lib", f"{prefix}/include")
    run("cmake", "--install", BUILD)
    made["static"] = Install("static", "bfd", prefix, prefix / "lib")

    multiarch = "lib/" + run("g++", "-print-multiarch").strip()
    for kind, linker, lib in (("shared", "bfd", multiarch), ("both", "lld", "lib")):
        first = tmp_path_factory.mktemp(kind) / "first"
        build(kind, linker, "/usr/local", lib, "include")
        run("cmake", "--install", BUILD, "--prefix", first)
        moved = first.rename(first.with_name("moved here"))
        made[kind] = Install(kind, linker, moved, moved / lib)
    return made


@pytest.fixture(params=["static", "shared", "both"])
def install(installs: dict[str, Install], request: pytest.FixtureRequest) -> Install:
    return installs[request.param]


def symbols(library: Path, *flags: str) -> list[tuple[str, str]]:
    """Each one's type and demangled name."""
    return re.findall(r"^[0-9a-f]+ (\w) (.*)$", run("nm", "--demangle", "--defined-only", *flags, library), re.M)


def loads_kiln(program: Path) -> bool:
    return "libkiln.so" in run("readelf", "--dynamic", program)


def test_the_prefix_holds_what_was_asked_for(install: Install) -> None:
    assert (install.lib / "libkiln.a").exists() == (install.kind != "shared")
    assert (install.lib / "libkiln.so").exists() == (install.kind != "static")
    headers = install.prefix / "include"
    assert sorted(path.relative_to(headers) for path in headers.rglob("*")) == sorted(
        path.relative_to(ROOT / "include") for path in (ROOT / "include").rglob("*")
    )
    for file in [*install.lib.rglob("*.cmake"), install.lib / "pkgconfig" / "kiln.pc"]:
        assert not re.findall(rf"//|include/include|{re.escape(str(ROOT))}|/usr/local", file.read_text()), file


def test_the_command_finds_its_library(install: Install) -> None:
    command = install.prefix / "bin" / "kiln"
    check_command(command)
    assert ("LLD" in run("readelf", "--string-dump=.comment", command)) == (install.linker == "lld")
    run_paths = re.findall(r"\(R(?:UN)?PATH\).*\[(.*)]", run("readelf", "--dynamic", command))
    assert run_paths == ([] if install.kind == "static" else [f"$ORIGIN/../{install.lib.relative_to(install.prefix)}"])
    assert loads_kiln(command) == (install.kind != "static")


def test_find_package(install: Install, tmp_path: Path) -> None:
    standard = 23 if install.kind == "both" else 11  # kiln::kiln raises an older one to 20.
    configure(CONSUMER, tmp_path, CMAKE_PREFIX_PATH=f"{install.prefix};{OTHER}", CMAKE_CXX_STANDARD=standard)
    run("cmake", "--build", tmp_path)
    kinds = ["static", "shared"] if install.kind == "both" else [install.kind]
    assert {program.name for program in tmp_path.glob("with_*")} == {f"with_{kind}" for kind in ["kiln", *kinds]}
    for name, kind in [("kiln", kinds[-1]), *zip(kinds, kinds, strict=True)]:
        seen = check_consumer(tmp_path / f"with_{name}", OTHER)
        assert (seen["standard"] > 202002) == (standard == 23)
        assert loads_kiln(tmp_path / f"with_{name}") == (kind == "shared")
    if "static" in kinds:
        check_plugin(tmp_path)


@needs_nvcc
@pytest.mark.parametrize("kind", ["static", "shared"])
def test_a_cu_file_gets_cxx20_and_no_warning(installs: dict[str, Install], kind: str, tmp_path: Path) -> None:
    configure(CUDA_CONSUMER, tmp_path, CMAKE_PREFIX_PATH=installs[kind].prefix, CMAKE_CUDA_COMPILER=NVCC)
    run("cmake", "--build", tmp_path, "--target", "app")
    assert run(tmp_path / "app" / "app").split() == ["202002", "6"]


@needs_nvcc
@pytest.mark.skipif(os.environ.get("KILN_TEST_FULL") != "1", reason="NVRTC's test of a header is quicker")
def test_nvcc_builds_a_header_whose_single_thread_needs_no_warp(installs: dict[str, Install], tmp_path: Path) -> None:
    """The program compares both forms with `infer`, where there is a GPU."""
    install, config = installs["static"], ROOT / "examples" / "models" / "nerfacto.json"
    run(install.prefix / "bin" / "kiln", "header", config, "--name", "field", "--output", tmp_path / "field.cuh")
    flags = ["-std=c++20", "-arch=sm_75", "--Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror", "--keep"]
    places = [f"-I{tmp_path}", f"-I{install.prefix}/include", f"-L{install.lib}"]
    run(str(NVCC), *flags, *places, CUDA_CONSUMER / "app" / "header.cu", "-lkiln", "-lz", "-o", "app", cwd=tmp_path)
    kernels = {text.split("(")[0]: text for text in (tmp_path / "header.ptx").read_text().split(".entry ")[1:]}
    for_warps = re.compile(r"\b(shfl|vote|mma|ldmatrix|movmatrix|bar|barrier|redux|match|activemask)\.")
    assert for_warps.search(kernels["by_warp"])
    assert not for_warps.search(kernels["by_thread"])
    assert subprocess.run([tmp_path / "app", config], check=False).returncode in (0, 77)


@pytest.mark.parametrize("kind", ["static", "shared"])
def test_pkg_config(installs: dict[str, Install], kind: str, tmp_path: Path) -> None:
    lib = installs[kind].lib
    search = f"{lib}/pkgconfig:{OTHER}/lib/pkgconfig:{OTHER}/share/pkgconfig"
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "kiln", "fmt", "nlohmann_json", PKG_CONFIG_PATH=search))
    run(
        "clang++", "-std=c++20", CONSUMER / "main.cpp", "-o", tmp_path / "main", *flags, f"-Wl,-rpath,{lib}:{OTHER}/lib"
    )
    check_consumer(tmp_path / "main", OTHER)


def test_a_plugin_linked_through_pkg_config(installs: dict[str, Install], tmp_path: Path) -> None:
    search = f"{installs['static'].lib}/pkgconfig"
    cflags, libs = (
        shlex.split(run("pkg-config", ask, "kiln", PKG_CONFIG_PATH=search)) for ask in ("--cflags", "--libs")
    )
    compiler, plugin = ("g++", "-std=c++20", *cflags), tmp_path / "libplugin.so"
    run(*compiler, "-fPIC", "-c", CONSUMER / "plugin.cpp", "-o", tmp_path / "plugin.cpp.o")
    run(*compiler, "-shared", tmp_path / "plugin.cpp.o", "-o", plugin, *libs)
    run(*compiler, CONSUMER / "host.cpp", plugin, "-o", tmp_path / "host")
    check_plugin(tmp_path)


def link_flags(install: Install) -> list[str]:
    flags = run("pkg-config", "--cflags", "--libs", "kiln", PKG_CONFIG_PATH=f"{install.lib}/pkgconfig")
    return [*shlex.split(flags), f"-Wl,-rpath,{install.lib}"]


def check_example(program: Path, install: Install) -> None:
    """It checks its own numbers, and reports what kiln refuses."""
    assert "inference against the targets" in run(program, "cpu")
    refused = subprocess.run([program, "abacus"], capture_output=True, text=True, check=False)
    assert refused.returncode == 1
    assert "kiln_engine_create: unknown device" in refused.stderr
    assert loads_kiln(program) == (install.kind != "static")


@only_in_full
def test_the_c_example_in_a_project_without_cxx(install: Install, tmp_path: Path) -> None:
    configure(ROOT / "examples/c", tmp_path, CMAKE_PREFIX_PATH=install.prefix, CMAKE_C_FLAGS=" ".join(STRICT_C))
    run("cmake", "--build", tmp_path)
    assert "CMAKE_CXX_COMPILER" not in (tmp_path / "CMakeCache.txt").read_text()
    check_example(tmp_path / "example_c", install)


@only_in_full
def test_the_c_example_through_pkg_config(install: Install, tmp_path: Path) -> None:
    run("clang", "-std=c99", *STRICT_C, ROOT / "examples/c/main.c", "-o", tmp_path / "main", *link_flags(install))
    check_example(tmp_path / "main", install)


@only_in_full
def test_the_rust_example(install: Install, tmp_path: Path) -> None:
    links = [f"-Clink-arg={flag}" for flag in link_flags(install)]
    run("rustc", "--edition=2021", "-Dwarnings", ROOT / "examples/rust/main.rs", "-o", tmp_path / "main", *links)
    check_example(tmp_path / "main", install)


@pytest.mark.parametrize("kind", ["static", "both"])
def test_the_archive_hides_its_symbols_without_a_linker_flag(installs: dict[str, Install], kind: str) -> None:
    table = run("readelf", "--syms", "--wide", installs[kind].lib / "libkiln.a")
    # Mangled names in the namespaces kiln, kiln_fmt and kiln_nlohmann.
    defined = re.findall(r"(?:GLOBAL|WEAK|UNIQUE) +(\w+) +\d+ (_ZNK?\d+kiln\w+)", table)
    assert defined
    assert not [name for visibility, name in defined if visibility != "HIDDEN"]


@pytest.mark.parametrize("kind", ["shared", "both"])
def test_the_shared_library_exports_the_api_and_no_more(installs: dict[str, Install], kind: str) -> None:
    library = installs[kind].lib / "libkiln.so"
    exported = {name for _, name in symbols(library, "--dynamic")}
    declared = set(re.findall(r"\w+", "".join(header.read_text() for header in (ROOT / "include/kiln").iterdir())))
    c_functions = set(re.findall(r"\b(kiln_\w+)\(", (ROOT / "include/kiln/kiln.h").read_text()))
    assert "kiln_last_error" in c_functions
    assert c_functions <= exported
    for name in exported - c_functions:
        path = re.split(r"[(<[]|::operator", name)[0].split()[-1]
        assert path.startswith("kiln::"), name
        assert set(re.findall(r"\w+", path)) <= declared - {"detail"}, name

    defined = {name for type_, name in symbols(installs["both"].lib / "libkiln.a") if type_ == "T"}
    api = {name for name in defined if name.startswith("kiln::") and not name.startswith("kiln::detail::")}
    assert "kiln::version()" in api
    assert api | {"typeinfo for kiln::Error"} <= exported
    assert "fmt" not in run("readelf", "--dynamic", library)


def test_the_static_library_shares_no_symbol_with_fmt_json_or_xxhash(installs: dict[str, Install]) -> None:
    names = run("nm", "--demangle", "--extern-only", installs["static"].lib / "libkiln.a")
    assert "kiln_fmt::" in names
    assert not re.findall(r"\b(?:fmt::|nlohmann::|XXH).*", names)


@pytest.mark.usefixtures("installs")
def test_clang_read_no_cuda_header() -> None:
    check_no_cuda_header_was_read(BUILD)


@pytest.mark.usefixtures("installs")
def test_the_tarball_and_the_deb_run_where_they_are_unpacked(tmp_path: Path) -> None:
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (tarball,) = tmp_path.glob("*.tar.gz")
    (deb,) = tmp_path.glob("*.deb")
    shutil.unpack_archive(tarball, tmp_path / "tarball")
    run("dpkg-deb", "--extract", deb, tmp_path / "deb")
    for prefix in (*(tmp_path / "tarball").iterdir(), tmp_path / "deb" / "usr"):
        check_command(prefix / "bin" / "kiln")
        assert str(prefix) in run("ldd", prefix / "bin" / "kiln")
        assert (prefix / "lib/cmake/kiln/kiln-config.cmake").exists()
    needs = run("dpkg-deb", "--field", deb, "Depends")
    assert "libstdc++" in needs
    assert not re.findall("cuda|nvidia|fmt|kiln", needs)
