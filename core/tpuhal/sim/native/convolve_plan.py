"""A Convolve as tasks: stage the image; then, by output channels, stage weights, multiply and finish."""

import math

import numpy as np

from tpuhal.numerics import Array, DType
from tpuhal.numerics.sizes import round_up
from tpuhal.sim.convolve import Convolve
from tpuhal.sim.expr import aligned, bits, load, nodes, rearranged, views
from tpuhal.sim.memories import host_view, scratch
from tpuhal.sim.native import dot_kernel, winograd
from tpuhal.sim.native.estimated_form import Estimated
from tpuhal.sim.native.estimated_plan import Estimation, estimated_form
from tpuhal.sim.native.grouped_form import Grouped
from tpuhal.sim.native.map_kernel import LEAVES
from tpuhal.sim.native.map_plan import item_calls, plan_map, plan_maps, reads_what_it_writes, uses
from tpuhal.sim.native.overlapped_form import Overlapped
from tpuhal.sim.native.product_kernel import ProductKernel
from tpuhal.sim.native.staging import Planes, already_staged, fill_weights
from tpuhal.sim.native.sum_forms import Alternating, Integers, SumForm
from tpuhal.sim.native.target import Target
from tpuhal.sim.native.tasks import KernelScratch, MemoryUse, NotCompilable, Task
from tpuhal.sim.native.truncating_form import Truncating
from tpuhal.sim.ops import Map
from tpuhal.sim.sums import AlternatingSum, GroupedSum, IntegerSum
from tpuhal.sim.truncating_sum import TruncatingSum
from tpuhal.sim.view import View, is_one_to_one

_CACHED_BYTES = 1 << 18
_MOST_ROWS = 32
_FEWEST_VECTORS = 4
_ROWS_WORTH_COMPARING = 128


def plan_convolve(op: Convolve, target: Target, kernel_scratch: KernelScratch, threads: int) -> list[Task]:
    if not op.result.size:
        return []
    form, m = _form_of(op, target), op.result.shape[1]
    run, offset = (form.run, form.offset) if isinstance(form, Integers) else (1, 0)
    if isinstance(form, Grouped) and dot_kernel.suits(op, form, target):
        return dot_kernel.plan_dot(op, form, target, kernel_scratch, threads)
    # Sums that may have to be redone from their sources are stored only when all is well.
    by_channels = not form.gives_up and _finishes_by_rows(op)
    if by_channels and run == 2 and winograd.suits(op):
        return winograd.plan_winograd(op, target, kernel_scratch, threads)
    groups = _group_starts(op, form)
    block = op.channels if op.block > op.channels or op.block % run else op.block
    estimation = None
    if isinstance(form, Grouped) and (estimated := estimated_form(op, form.rule, target)):
        form, estimation = estimated, Estimation(op, form.rule, groups, target, kernel_scratch)
    elif isinstance(form, Grouped) and Overlapped.suits(form.rule, groups, target):
        form = Overlapped(form.rule)
    planes = estimation.planes if estimation else Planes(op, run, target.lanes, kernel_scratch)
    taps, vectors = estimation.taps if estimation else planes.taps(block), planes.positions // target.lanes
    tile = _tile_shape(form, m, vectors, target)
    by_rows, chunk = _sharing(tile, m, vectors, 4 * (taps.size + planes.positions), threads)

    def rows_of(shape: tuple[int, ...], private: bool) -> View:
        if private:
            return kernel_scratch.private((m, *shape), op.total_type, chunk, threads)
        return kernel_scratch.shared((m, *shape), op.total_type)

    fused = by_rows and by_channels
    weights = rows_of((estimation.row_length if estimation else taps.size,), by_rows)
    totals = rows_of((form.chains, planes.positions), fused)
    sums = planes.outputs(totals[:, 0])
    before = [*fill_weights(weights, op, form.operand(op.weights, target), block, run)]
    read = [use for stage in before for use in uses(stage, 0)]
    if (stored := already_staged(before, weights)) is not None:
        weights, before = stored, []
    # The offset adds to a row's sums what the row makes of an image of nothing but offsets.
    excess = rows_of((1, target.lanes), fused) if offset else None
    finish = op.finishing(sums, 0 if excess is None else load(excess[:, :, :1]))
    starting = [] if isinstance(form, Integers) else _starting(op, form, planes, totals, target)
    before += starting

    valid = np.zeros(planes.positions, np.int32)
    planes.outputs(host_view(valid)[None]).write(1)
    novel = kernel_scratch.shared((planes.positions,), DType.I32) if _may_repeat(op, form, vectors) else None
    kernel = ProductKernel(form, *tile, novel is not None)
    tables = {"valid": valid, "groups": groups}
    calls = [kernel.call(weights, totals, planes.view, taps, target, by_rows=by_rows, novel=novel, **tables)]

    image = planes.fill(lambda x: x + offset if offset else form.operand(x, target))
    tasks = plan_maps(list(image), 1, target, threads)
    if novel:
        tasks += plan_map(planes.mark_changes(novel, target.lanes), target, kernel_scratch, threads)
    # What needs a row's staged weights, and nothing of the image.
    of_weights = []
    if estimation:
        tasks += estimation.image_tasks(threads)
        of_weights.append(estimation.weight_norms(weights))
        calls.append(estimation.settling(weights, totals, valid, novel, by_rows=by_rows))
    if excess is not None:
        offsets = host_view(np.full(4 * target.lanes, offset % 256, np.uint8))
        of_weights.append(kernel.call(weights, excess, offsets, np.zeros_like(taps), target))
    if by_rows:
        calls[:0] = [*(call for stage in before for call in item_calls(stage, target, 0)), *of_weights]
    else:
        tasks += plan_maps(before, 0, target, threads)
        tasks += [
            Task([call], m, m, kernel.cost(m * taps.size * target.lanes, target)) for call in of_weights
        ]
    if fused:
        calls += item_calls(finish, target, 1)
    cost = kernel.cost(m * planes.positions * op.channels * math.prod(op.window.kernel), target)
    if fused:
        used = [*read, *(use for stage in starting for use in uses(stage, 0)), *uses(finish, 1)]
        return [*tasks, Task(calls, m, chunk, cost, uses=[*used, MemoryUse(planes.view, None, False)])]
    product = Task(calls, m if by_rows else vectors, chunk, cost, sums if form.gives_up else None)
    return [*tasks, product, *plan_map(finish, target, kernel_scratch, threads)]


def _tile_shape(form: SumForm, rows: int, vectors: int, target: Target) -> tuple[int, int]:
    tile_rows, tile_vectors = form.shape(target)
    if rows < tile_rows:
        return 1, _FEWEST_VECTORS
    return tile_rows, min(tile_vectors, _FEWEST_VECTORS) if vectors < tile_vectors else tile_vectors


def _sharing(
    tile: tuple[int, int], rows: int, vectors: int, row_bytes: int, threads: int
) -> tuple[bool, int]:
    """Whether threads share out the rows, or else the vectors of positions; and how many at a time."""
    tile_rows, tile_vectors = tile
    if rows >= min(4 * tile_rows * threads, vectors // 2) and (rows > tile_rows or vectors <= tile_vectors):
        most = min(max(_CACHED_BYTES // row_bytes, 8), _MOST_ROWS)
        return True, round_up(min(-(-rows // (4 * threads)), most), tile_rows)
    return False, round_up(-(-vectors // (8 * threads)), tile_vectors)


def _starting(op: Convolve, form: SumForm, planes: Planes, totals: View, target: Target) -> list[Map]:
    """The maps that put a float sum's starts into `totals`."""
    maps = [Map(totals, 0)]
    for chain, start in enumerate(op.initial):
        value = rearranged(form.start(start, target), op.result.shape, lambda v: v.transpose(1, 0, 2, 3))
        maps.append(Map(planes.outputs(totals[:, chain]).transpose(1, 0, 2, 3), value))
    return maps


def _may_repeat(op: Convolve, form: SumForm, vectors: int) -> bool:
    """Whether equal columns give equal sums, and the sums are dear enough to look for those."""
    is_large = op.result.shape[1] >= _ROWS_WORTH_COMPARING and vectors > _FEWEST_VECTORS
    if not (isinstance(form, Grouped | Estimated) and op.window.kernel == (1, 1) and is_large):
        return False
    leaves = (node for x in op.initial for node in nodes(x) if node.op in LEAVES)
    starts = (aligned(node, op.result.shape) for node in leaves)
    return all(axis.step == 0 for view in starts for axis in (view.axes[0], *view.axes[2:4]))


def _finishes_by_rows(op: Convolve) -> bool:
    """Whether storing some output channels leaves alone what the others still need. The image is staged."""
    result = op.result
    if not is_one_to_one(result.axes, result.dtype.itemsize):
        return False
    if any(result.may_overlap(view) for view in views(op.weights)):
        return False
    starts = (Map(result.raw, bits(start)) for start in op.initial if start.is_float)
    return not any(map(reads_what_it_writes, [op.finishing(scratch((), op.total_type)), *starts]))


def _group_starts(op: Convolve, form: SumForm) -> Array:
    if not isinstance(form, Grouped):
        return np.zeros(1, np.int64)
    sizes = (op.terms.reshape(-1, form.rule.group) >= 0).sum(axis=1)
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def _form_of(op: Convolve, target: Target) -> SumForm:
    if type(op.rule) not in (IntegerSum, AlternatingSum, TruncatingSum, GroupedSum):
        raise NotCompilable  # A subclass may add otherwise.
    match op.rule:
        case IntegerSum():
            return Integers.of(op, target)
        case AlternatingSum():
            return Alternating(op.rule)
        case TruncatingSum():
            return Truncating()
        case GroupedSum() if op.rule.group << op.rule.digits <= 1 << 31:
            return Grouped(op.rule)
    raise NotCompilable
