from pathlib import Path

import huggingface_hub
import pytest


@pytest.fixture(scope="session")
def download():
    """Gives the path of a file of a Hugging Face model."""

    def download(model, name):
        try:
            return Path(huggingface_hub.hf_hub_download(model, name))
        except OSError as error:
            pytest.skip(f"cannot download {name} of {model}: {error}")

    return download


@pytest.fixture(scope="session")
def example(build, execute):
    """Runs an example where it can find no compiler, and gives what it printed."""

    def example(name, *arguments, **options):
        return execute(build / "examples" / name, *arguments, env={"PATH": ""}, **options).stdout

    return example
