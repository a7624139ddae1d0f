"""Rust and Go, in the checkout and from new projects outside it, as docs/embedding.md says."""

import os
import platform
import re
import shlex
import shutil
import sys

import pytest

EVERYTHING = bool(os.environ.get("PB_TEST_ALL"))


@pytest.fixture(scope="module")
def manual(root):
    """Its block of code in a language."""
    text = (root / "docs/embedding.md").read_text()
    return lambda language: re.search(rf"```{language}\n(.*?)```", text, re.S)[1]


@pytest.fixture(scope="module")
def cargo(execute, installed, build):
    if not shutil.which("cargo"):
        pytest.skip("it needs Rust")
    environment = installed | {"CARGO_TARGET_DIR": str(build / "cargo")}
    return lambda *words, cwd, **more: execute("cargo", *words, cwd=cwd, env=environment | more)


@pytest.fixture(scope="module")
def go(execute, installed):
    if not shutil.which("go"):
        pytest.skip("it needs Go")
    return lambda *words, cwd, **more: execute("go", *words, cwd=cwd, env=installed | more)


@pytest.fixture(scope="module")
def minilm(pb, minilm_model, tmp_path_factory):
    artifact = tmp_path_factory.mktemp("minilm") / "minilm.pbart"
    pb("compile", minilm_model, "-o", artifact, "--shape", "input_ids=1x4")
    return artifact


def test_rusts_own_tests(cargo, root):
    cargo("test", cwd=root / "bindings/rust")


def test_gos_own_tests_on_the_cpu_and_an_emulated_gpu(go, root, emulated_gpu):
    folder = root / "bindings/go"
    go("vet", "./...", cwd=folder)
    # With these checks, Go builds its standard library again.
    flags, checks = (["-race"], {"GOEXPERIMENT": "cgocheck2"}) if EVERYTHING else ([], {})
    for place in {}, emulated_gpu | {"PB_TEST_TARGET": "cuda"}:
        go("test", *flags, "-count=1", cwd=folder, **checks, **place)


def test_every_language_gives_the_same_bits(execute, root, build, installed, cargo, go, minilm):
    flags = shlex.split(execute("pkg-config", "--cflags", "--libs", "pb", env=installed).stdout)
    printed = []
    for compiler, language in ("cc", "c"), ("c++", "c++"):
        source, program = root / "examples/embed/embed.c", minilm.with_name(language)
        execute(compiler, "-x", language, source, "-o", program, *flags)
        printed.append(execute(program, minilm))
    package = {"PYTHONPATH": str(root / "bindings/python"), "PB_LIBRARY": str(build / "libpb.so")}
    printed += [
        execute(sys.executable, root / "examples/embed/embed.py", minilm, env=package),
        cargo("run", "--example", "embed", minilm, cwd=root / "bindings/rust"),
        go("run", "./example", minilm, cwd=root / "bindings/go"),
    ]
    (text,) = {result.stdout for result in printed}
    assert re.fullmatch(r"cpu 14 2\n[0-9a-f]{8}\n", text) and "00000000" not in text


@pytest.mark.parametrize("source", ["package", "git"])
def test_a_new_rust_project(cargo, pb, root, build, repository, manual, model, source):
    """It finds no installed pb, so it builds the runtime that the crate carries."""
    project = model.parent / "consumer"
    cargo("new", "--vcs", "none", project, cwd=model.parent)
    if source == "package":
        cargo("package", "--allow-dirty", "--no-verify", cwd=root / "bindings/rust")
        shutil.unpack_archive(next(build.glob("cargo/package/pb-*.crate")), model.parent, "gztar")
        where = "--path", next(model.parent.glob("pb-*"))
    else:
        where = "--git", repository
    cargo("add", "pb", *where, "--no-default-features", cwd=project)
    pb("compile", model, "-o", project / "model.pbart")
    (project / "src/main.rs").write_text(manual("rust"))
    assert cargo("run", cwd=project, PKG_CONFIG_PATH="").stdout == "[14.0, 2.0]\n"


@pytest.fixture
def go_project(go, root, manual, model):
    (model.parent / "main.go").write_text(manual("go"))
    go("mod", "init", "consumer", cwd=model.parent)
    edits = "-require=pb@v0.0.0", f"-replace=pb={root}/bindings/go"
    go("mod", "edit", *edits, cwd=model.parent)
    return model.parent


def test_a_new_go_module(go, pb, go_project, model):
    pb("compile", model, "-o", go_project / "model.pbart")
    assert go("run", "-tags", "pb_runtime", ".", cwd=go_project).stdout == "[14 2]\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it cross-builds from x86")
@pytest.mark.skipif(not EVERYTHING, reason="it builds pb again; scripts/test --all runs it")
def test_go_cross_built_for_arm64(execute, go, pb, root, go_project, model):
    folder, compiler = go_project / "arm64", "aarch64-linux-gnu-gcc"
    system = "-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_C_COMPILER={compiler}"
    off = "-DPB_TESTS=OFF", "-DPB_EXAMPLES=OFF", "-DCMAKE_BUILD_TYPE=None"
    execute("cmake", "-S", root, "-B", folder, "-GNinja", *system, *off)
    execute("cmake", "--build", folder)
    execute("cmake", "--install", folder, "--prefix", folder / "prefix")
    pb("compile", model, "-o", go_project / "model.pbart", "--target", "cpu:aarch64")
    cross = {"GOARCH": "arm64", "CC": compiler, "PKG_CONFIG_PATH": f"{folder}/prefix/lib/pkgconfig"}
    go("build", "-tags", "pb_runtime", cwd=go_project, **cross)
    assert execute("qemu-aarch64", go_project / "consumer").stdout == "[14 2]\n"
