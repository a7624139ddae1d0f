"""Models that are linked in, and programs that carry only the runtime."""

import re
import shlex

import pytest

MAIN = """
#include <stdio.h>
#include <string.h>
#include "first.h"
#include "second.h"

int main(void) {
    const float x[] = {1, 2, 3, 0, 0, 1};
    float y[4], z[2];
    pb_context *one, *other;
    if (first_open(NULL, &one) || first_run(one, 2, x, y) ||
        second_open(NULL, &other) || second_run(other, 1, x, z)) {
        return 1;
    }
    printf("%g %g %g %s\\n", y[0], y[2], z[1], pb_error_message(first_run(one, 10, x, y)));
    char line[999];
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);) {
        if (strstr(line, "memfd")) {
            return 2; /* code has been loaded */
        }
    }
    return 0;
}
"""

PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(consumer C CXX)
{}
pb_add_model(first model.txt --target cpu --target cpu:x86-64-v2)
pb_add_model(second model.txt)
foreach(suffix c cpp)
  add_executable(${{suffix}} main.${{suffix}})
  target_compile_options(${{suffix}} PRIVATE -Wall -Wextra -pedantic -Werror)
  target_link_libraries(${{suffix}} first second)
endforeach()
"""


@pytest.mark.parametrize("way", ["find_package(pb REQUIRED)", 'add_subdirectory("{}" pb)'])
def test_models_are_compiled_during_a_build(execute, root, prefix, model, way):
    project, folder = model.parent, model.parent / "a build"
    (project / "CMakeLists.txt").write_text(PROJECT.format(way.format(root)))
    for name in "main.c", "main.cpp":
        (project / name).write_text(MAIN)
    execute("cmake", "-S", project, "-B", folder, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    execute("cmake", "--build", folder, "--target", "c", "cpp")
    for program in "c", "cpp":
        assert re.match(r"14 3 2 .*the batch", execute(folder / program).stdout)


@pytest.mark.parametrize("name", ["model.a", "lib1st.a", "libmy-model.a", "libpb.a"])
def test_a_library_needs_a_name_that_c_can_use(pb, model, name):
    assert name in pb("compile", model, "--emit", "lib", "-o", model.parent / name, status=1).stderr


def test_a_runtime_only_program_is_small_and_needs_little(execute, root, installed, pb, tmp_path):
    flags = execute("pkg-config", "--cflags", "--libs", "pb-runtime", env=installed).stdout
    program = tmp_path / "run"
    execute("cc", "-s", root / "examples/edges/run.c", "-o", program, *shlex.split(flags))
    assert program.stat().st_size <= 300_000
    needed = re.findall(r"NEEDED.*\[lib(\w+)", execute("readelf", "-d", program).stdout)
    assert set(needed) <= {"c", "m", "z", "cjson"}
