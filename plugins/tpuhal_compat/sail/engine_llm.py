"""sail's EngineLLM, which knows tensors by index, since a model split over devices repeats their names."""

from collections.abc import Mapping, Sequence

from tpuhal import files
from tpuhal_compat.sail.enums import Dtype
from tpuhal_compat.sail.graph import Graph, Port, graphs_of, pick
from tpuhal_compat.sail.handle import Handle, load_model
from tpuhal_compat.sail.tensor import Tensor


class EngineLLM:
    def __init__(self, bmodel_path: files.PathLike, tpu_ids: Sequence[int]) -> None:
        self._handles = [Handle(number) for number in tpu_ids or [0]]
        self._graphs = graphs_of(load_model(bmodel_path, self._handles))
        self._kept: dict[tuple[int, int], Tensor] = {}

    def get_device_ids(self) -> list[int]:
        return [handle.get_device_id() for handle in self._handles]

    def get_graph_names(self) -> list[str]:
        return list(self._graphs)

    def get_addr_mode(self, graph_name: str) -> int:
        return int(self._graph(graph_name).net.address_mode)

    def get_is_dynamic(self, graph_name: str) -> bool:
        return self._graph(graph_name).dynamic

    def get_stage_num(self, graph_name: str) -> int:
        return len(self._graph(graph_name).net.stages)

    def get_input_num(self, graph_name: str) -> int:
        return len(self._graph(graph_name).inputs)

    def get_output_num(self, graph_name: str) -> int:
        return len(self._graph(graph_name).outputs)

    def get_input_names(self, graph_name: str) -> list[str]:
        return [port.name for port in self._graph(graph_name).inputs]

    def get_output_names(self, graph_name: str) -> list[str]:
        return [port.name for port in self._graph(graph_name).outputs]

    def get_input_shape(self, graph_name: str, index: int, stage: int = 0) -> list[int]:
        return self._input(graph_name, index).shape(stage)

    def get_output_shape(self, graph_name: str, index: int, stage: int = 0) -> list[int]:
        return self._output(graph_name, index).shape(stage)

    def get_input_dtype(self, graph_name: str, index: int) -> Dtype:
        return self._input(graph_name, index).dtype

    def get_output_dtype(self, graph_name: str, index: int) -> Dtype:
        return self._output(graph_name, index).dtype

    def get_input_scale(self, graph_name: str, index: int) -> float:
        return self._input(graph_name, index).scale

    def get_output_scale(self, graph_name: str, index: int) -> float:
        return self._output(graph_name, index).scale

    def get_input_tensors(self, graph_name: str, stage: int = 0) -> dict[int, Tensor]:
        """The stage's own tensors: the same ones at every call."""
        return self._own_tensors(self._graph(graph_name).inputs, stage)

    def get_output_tensors(self, graph_name: str, stage: int = 0) -> dict[int, Tensor]:
        return self._own_tensors(self._graph(graph_name).outputs, stage)

    get_input_tensors_addrmode0 = get_input_tensors
    get_output_tensors_addrmode0 = get_output_tensors

    def create_max_input_tensors(self, graph_name: str) -> dict[int, Tensor]:
        return dict(enumerate(port.new_tensor(self._handles[0]) for port in self._graph(graph_name).inputs))

    def create_max_output_tensors(self, graph_name: str) -> dict[int, Tensor]:
        return dict(enumerate(port.new_tensor(self._handles[0]) for port in self._graph(graph_name).outputs))

    def process(
        self,
        graph_name: str,
        input: Mapping[int, Tensor],
        output: Mapping[int, Tensor],
        core_list: Sequence[int] = (),
    ) -> None:
        graph = self._graph(graph_name)
        sources = [pick("input", input, index) for index in range(len(graph.inputs))]
        targets = [pick("output", output, index) for index in range(len(graph.outputs))]
        graph.launch(sources, [None] * len(sources), targets, core_list)

    def _own_tensors(self, ports: Sequence[Port], stage: int) -> dict[int, Tensor]:
        for port in ports:
            if (id(port), stage) not in self._kept:
                self._kept[id(port), stage] = Tensor(
                    self._handles[0], port.shape(stage), port.dtype, False, True
                )
        return {index: self._kept[id(port), stage] for index, port in enumerate(ports)}

    def _graph(self, name: str) -> Graph:
        return pick("graph", self._graphs, name)

    def _input(self, name: str, index: int) -> Port:
        return pick("input", dict(enumerate(self._graph(name).inputs)), index)

    def _output(self, name: str, index: int) -> Port:
        return pick("output", dict(enumerate(self._graph(name).outputs)), index)
