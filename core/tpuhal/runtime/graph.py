"""The shape of a stage's subnet graph: what makes it sound, and the order in which it runs."""

from collections import Counter
from collections.abc import Callable, Sequence

from tpuhal.errors import FormatError, LimitError
from tpuhal.formats import END, MergeSubnet, Stage, Subnet, SwitchSubnet


def check_graph(stage: Stage) -> None:
    if not stage.subnets:
        raise FormatError("it has no subnets")
    for index, subnet in enumerate(stage.subnets):
        if problem := _problem(subnet, len(stage.subnets)):
            raise FormatError(f"subnet {index} {problem}")


def _problem(subnet: Subnet, subnets: int) -> str | None:
    inputs = range(len(subnet.inputs))
    if not all(END <= successor < subnets for successor in subnet.successors):
        return f"leads to subnets {list(subnet.successors)}, but there are only {subnets}"
    if isinstance(subnet, SwitchSubnet):
        if len(subnet.successors) != 2 or not subnet.inputs:
            return "is a switch, which needs a condition and two successors"
        counts_agree = len(subnet.sources) == len(subnet.branches) == len(subnet.outputs)
        if not counts_agree or not all(source in inputs for source in subnet.sources):
            return "is a switch, and each of its outputs needs a branch and one of its inputs as a source"
    if isinstance(subnet, MergeSubnet):
        valid = all(sources and all(source in inputs for source in sources) for sources in subnet.sources)
        if len(subnet.sources) != len(subnet.outputs) or not valid:
            return "is a merge, and each of its outputs needs some of its inputs as sources"
    return None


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
        index = subnet.successors[branch] if subnet.successors else END
