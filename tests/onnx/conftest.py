"""What the ONNX tests share, and the summary of the node tests that test_backend.py runs."""

import onnx
import pytest


def pytest_terminal_summary(terminalreporter):
    results = [
        {"passed": report.passed, **dict(report.user_properties)}
        for outcome in ("passed", "failed", "xfailed")
        for report in terminalreporter.getreports(outcome)
        if "onnx_runtime_passes" in dict(getattr(report, "user_properties", ()))
    ]
    shared = [result for result in results if result["onnx_runtime_passes"]]
    if not shared:
        return
    passed = [result for result in results if result["passed"]]
    both = sum(result["passed"] for result in shared)
    terminalreporter.section("ONNX node tests with plain numeric tensors")
    terminalreporter.line(f"pb passes {len(passed)} of {len(results)}")
    terminalreporter.line(
        f"and {both} of the {len(shared)} that ONNX Runtime passes ({both / len(shared):.1%})"
    )
    bound = sum(result["bound_inputs"] > 0 for result in passed)
    terminalreporter.line(f"{bound} had a shape or an axis bound as a constant")
    if all(result["launches"] is not None for result in passed):
        terminalreporter.line(
            f"{sum(result['launches'] == 0 for result in passed)} launched no kernel"
        )


@pytest.fixture
def save(tmp_path):
    """Saves a graph in ONNX's text syntax as a model, and gives its path."""

    def save(opset, text):
        path = tmp_path / "model.onnx"
        header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
        onnx.save(onnx.parser.parse_model(f"{header} model {text}"), path)
        return path

    return save
