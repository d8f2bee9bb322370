"""The order in which a stage's subnets run."""

from collections import Counter
from collections.abc import Callable, Sequence

from tpuhal.errors import LimitError
from tpuhal.formats import END, Subnet, SwitchSubnet


def walk(subnets: Sequence[Subnet], run: Callable[[int], int], max_iterations: int) -> None:
    """Call `run` on each subnet's index in turn. It returns which of that subnet's successors is next."""
    visits: Counter[int] = Counter()
    index = since_switch = 0
    while index != END:
        subnet = subnets[index]
        visits[index] += 1
        since_switch = 0 if isinstance(subnet, SwitchSubnet) else since_switch + 1
        if since_switch > len(subnets):
            raise LimitError(f"the loop through subnet {index} has no switch, so it would never end")
        if visits[index] > max_iterations:
            raise LimitError(
                f"the loop through subnet {index} is over the limit of {max_iterations:,} iterations; "
                "load the model with a larger max_iterations if it does end"
            )
        branch = run(index)
        index = subnet.successors[branch]
