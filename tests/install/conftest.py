import pytest

MODEL = """pb graph 1
dim "the batch" = 1:2:9
x = input "x */ é" f32["the batch", 3]
w = weight f32[3, 2] {1, -1, 2, 0, 3, 1}
y = contract x, w
output y
"""


@pytest.fixture(scope="session")
def prefix(build, execute, tmp_path_factory):
    """An installed pb that has since been moved."""
    folder = tmp_path_factory.mktemp("install")
    execute("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="session")
def libraries(prefix):
    return next(prefix.rglob("libpb.a")).parent


@pytest.fixture(scope="session")
def installed(libraries):
    """The environment in which tools find it."""
    return {"PKG_CONFIG_PATH": str(libraries / "pkgconfig"), "CC": "cc", "CGO_ENABLED": "1"}


@pytest.fixture
def model(tmp_path):
    """It takes [1, 2, 3] to [14, 2]."""
    path = tmp_path / "model.txt"
    path.write_text(MODEL)
    return path
