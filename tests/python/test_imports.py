"""The package's modules import each other in one direction only."""

import ast
import graphlib
from importlib.util import resolve_name

import pytest


def imports_in(package):
    """For each module, those of the package that it imports: in functions and for types too."""
    files = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): path
        for path in package.rglob("*.py")
    }
    modules = {name.removesuffix(".__init__") for name in files}

    def imported(name):
        for node in ast.walk(ast.parse(files[name].read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                written = "." * node.level + (node.module or "")
                source = resolve_name(written, name.rpartition(".")[0])
                for alias in node.names:
                    member = f"{source}.{alias.name}"
                    yield member if member in modules else source

    return {name.removesuffix(".__init__"): modules & set(imported(name)) for name in files}


def circle_in(imports):
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_the_package_has_no_circle(root):
    imports = imports_in(root / "bindings/python/pb")
    assert "pb.value" in imports["pb.graph"]
    assert circle_in(imports) == []


@pytest.mark.parametrize(
    "source",
    [
        "import p.a",
        "from .. import a",
        "def f():\n    from p.a import x",
        "if TYPE_CHECKING:\n    from ..a import X",
    ],
)
def test_a_circle_is_found_however_it_is_written(tmp_path, source):
    (tmp_path / "p/inner").mkdir(parents=True)
    (tmp_path / "p/a.py").write_text("from .inner import name")
    (tmp_path / "p/inner/__init__.py").write_text("from .b import name")
    (tmp_path / "p/inner/b.py").write_text(source)
    assert set(circle_in(imports_in(tmp_path / "p"))) == {"p.a", "p.inner", "p.inner.b"}
