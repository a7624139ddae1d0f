import re
import shutil


def test_the_readme_program_prints_what_its_comment_says(root, build, execute, tmp_path):
    source = re.search(r"```c\n(.*?)```", (root / "README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "main.c").write_text(source)
    libraries = [build / "libpb.a", "-lcjson", "-lz", "-lm", "-ldl", "-pthread"]
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{root / 'include'}", "-o", tmp_path / "main"]
    execute(shutil.which("cc"), tmp_path / "main.c", *flags, *libraries)
    expected = re.search(r"printf\(.*/\* (.*) \*/", source)[1]
    assert execute(tmp_path / "main").stdout.strip() == expected
