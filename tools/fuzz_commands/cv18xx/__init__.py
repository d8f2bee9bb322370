"""CV183x, CV182x, CV181x and CV180x."""

from fuzz_commands.cv18xx.case import Cv18xxCase
from fuzz_commands.cv18xx.machines import OracleMachine, SimulatorMachine
from fuzz_commands.family import Family
from tpuhal_cv18xx.isa.chips import VARIANTS

FAMILY = Family(
    chips=tuple(VARIANTS),
    instructions=lambda chip: [instruction.name for instruction in VARIANTS[chip].instructions],
    case=lambda chip, name, seed: Cv18xxCase(VARIANTS[chip], name, seed),
    simulator=lambda chip: SimulatorMachine(VARIANTS[chip]),
    oracle=lambda chip: OracleMachine(VARIANTS[chip]),
)
