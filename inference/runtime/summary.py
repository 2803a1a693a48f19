"""Models and programs as text."""

from collections.abc import Sequence

from framefit.inference.base.errors import printable
from framefit.inference.base.text import describe_bytes, describe_operations, table
from framefit.inference.compiler.plan import Plan
from framefit.inference.compiler.views import Role
from framefit.inference.runtime.runner import Runner


def summarize(runner: Runner) -> str:
    lines, program = [f"{printable(runner.model.name)} on {runner.device.title}"], runner.program
    if program is None:
        return f"{lines[0]}\nIts shapes are dynamic, so it has no layers until it is prepared or run."
    lines[0] += f", with {printable(program.runtime)}" if program.runtime else ""
    reports = runner.report()
    lines += [f"{value.origin}: {value}" for value in program.inputs]
    total = f"{len(reports)} layers, {describe_operations(sum(each.layer.operations for each in reports))}"
    if reports and all(each.seconds is not None for each in reports):
        total += f", {sum(each.seconds or 0 for each in reports) * 1000:.2f} ms measured"
    elif program.run_seconds is not None:
        total += f", {program.run_seconds * 1000:.2f} ms measured"
    lines += [total, *([f"GPU memory: {describe_memory(program.plans)}"] if program.plans else []), ""]
    rows = [("ms", "output", "fused primitives", "kernels", "from")]
    for each in reports:
        measured = "-" if each.seconds is None else f"{each.seconds * 1000:.3f}"
        rows.append((measured, repr(each.layer.output), each.layer.label, each.kernels, each.layer.origin))
    return "\n".join(lines + table(rows) + [f"CPU fallback: {reason}" for reason in program.tail_reasons])


def describe_memory(plans: Sequence[Plan]) -> str:
    weights, scratch, inputs, outputs = (
        describe_bytes(sum(plan.bytes_for(role) for plan in plans))
        for role in (Role.CONSTANT, Role.SCRATCH, Role.INPUT, Role.OUTPUT)
    )
    return f"{weights} of weights, {scratch} of activations, {inputs} in, {outputs} out"
