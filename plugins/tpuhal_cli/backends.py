"""`tpuhal backends`."""

import tpuhal
from tpuhal_cli.output import JsonOption, print_json, print_table, warn


def backends(as_json: JsonOption = False) -> None:
    """List the installed backends, and whether each works here."""
    found = [(backend, backend.unavailable()) for backend in tpuhal.list_backends()]
    if as_json:
        fields = ("name", "chip", "simulated", "description")
        print_json([{key: getattr(b, key) for key in fields} | {"unavailable": why} for b, why in found])
    else:
        print_table(
            ("name", "chip", "description", "status"),
            ((b.name, b.chip, b.description, f"unavailable: {why}" if why else "ready") for b, why in found),
        )
    for problem in tpuhal.plugin_problems():
        warn(f"warning: {problem}")
