"""An installed pb can be moved, and programs build against it in each documented way."""

import re
import shlex
import shutil

import pytest


@pytest.fixture
def project(root, tmp_path):
    """A user's folder, outside the source tree, with the two programs of the demo."""
    shutil.copytree(root / "examples/edges", tmp_path, dirs_exist_ok=True)
    shutil.copy(root / "tests/install/consumer.cmake", tmp_path / "CMakeLists.txt")
    return tmp_path


def assert_draws_edges(execute, folder, compiler):
    execute(folder / compiler, cwd=folder)
    picture, edges = execute(folder / "run", cwd=folder, env={"PATH": ""}).stdout.split("edges:")
    assert "@" * 20 in picture  # the disc is filled, and then hollow
    assert re.search(r"@ {15,}\S?@", edges)


def test_pkg_config(execute, libraries, project):
    environment = {"PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
    for program, package in ("compile", "pb"), ("run", "pb-runtime"):
        flags = execute("pkg-config", "--cflags", "--libs", package, env=environment).stdout
        execute("cc", f"{program}.c", "-o", program, *shlex.split(flags), cwd=project)
    assert_draws_edges(execute, project, "compile")


def test_find_package(execute, prefix, project):
    folder = project / "build"
    execute("cmake", "-S", project, "-B", folder, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    execute("cmake", "--build", folder)
    assert_draws_edges(execute, folder, "compile")
    assert_draws_edges(execute, folder, "compile_shared")


def test_the_command(execute, prefix):
    assert execute(prefix / "bin/pb", "--version").stdout.startswith("pb ")


def test_the_man_page_agrees_with_the_help(execute, prefix):
    page = next(prefix.rglob("pb.1")).read_text().replace("\\-", "-")
    for name in "compile", "run", "bench", "inspect", "check", "devices":
        lines = execute(prefix / "bin/pb", name, "--help").stdout.splitlines()
        for cell in (cell for line in lines[2:] for cell in re.split(r"  +", line.strip())):
            assert cell in page.split(f".SS pb {name}")[1].split(".SS")[0]


def test_no_installed_text_names_the_old_places(prefix, root, build):
    for path in [*prefix.rglob("*.pc"), *prefix.rglob("*.cmake")]:
        for place in root, build, prefix.parent:
            assert f"{place}/" not in path.read_text()


@pytest.mark.parametrize("compiler", ["cc -x c -std=c99", "c++ -x c++ -std=c++11"])
def test_the_header_stands_alone(execute, prefix, compiler):
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", "-I", prefix / "include"]
    execute(*compiler.split(), *flags, "-", input="#include <pb.h>\n")


def defined_symbols(execute, *arguments):
    listing = execute("nm", "--extern-only", "--defined-only", *arguments).stdout
    return set(re.findall(r"^[0-9a-f]+ \w (\S+)$", listing, re.MULTILINE))


def test_every_external_symbol_has_the_prefix(execute, libraries):
    symbols = defined_symbols(execute, libraries / "libpb.a")
    assert "pb_compile" in symbols
    assert {name for name in symbols if not name.startswith("pb_")} == set()


def test_the_shared_library_exports_the_header_and_no_more(execute, prefix, libraries):
    header = (prefix / "include/pb.h").read_text()
    declared = set(re.findall(r"^PB_API [^(]*?(\w+)\(", header, re.MULTILINE))
    assert defined_symbols(execute, "--dynamic", libraries / "libpb.so") == declared


def test_all_of_the_runtime_links_alone(execute, libraries, tmp_path):
    archive = libraries / "libpb_runtime.a"
    whole = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]
    system = ["-lcjson", "-lz", "-lpthread", "-ldl", "-lm"]
    execute("cc", "-shared", "-Wl,-z,defs", *whole, *system, "-o", tmp_path / "runtime.so")
    symbols = defined_symbols(execute, archive)
    assert "pb_run" in symbols
    assert not symbols & {"pb_compile", "pb_graph_create", "pb_import"}
