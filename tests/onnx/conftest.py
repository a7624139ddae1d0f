"""Sums up ONNX's node tests, from the properties that test_backend.py records."""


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
