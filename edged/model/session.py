"""One ONNX graph in ONNX Runtime."""

from collections.abc import Mapping

import onnxruntime

from edged.arrays import Array
from edged.errors import BadInput


class Session:
    """Safe to run from several threads at once."""

    def __init__(self, graph: bytes, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # Threads spin between a graph's nodes, which is quicker than waking them, but not between frames.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Tensors may name files to load. Root those names in a folder that cannot exist.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", "/dev/null")
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # ONNX Runtime's errors share no base class
            if "external" in str(error).lower() or "/dev/null" in str(error):
                raise BadInput("the graph points at files outside the model file") from None
            raise BadInput(f"ONNX Runtime refuses the graph: {str(error)[:300]}") from None
        self._session._model_bytes = None  # a second copy of the weights, kept only for changing providers
        self.inputs = [port.name for port in self._session.get_inputs()]
        self.outputs = [port.name for port in self._session.get_outputs()]

    def __call__(self, ports: Mapping[str, Array]) -> dict[str, Array]:
        values = self._session.run(self.outputs, {name: ports[name] for name in self.inputs})
        return dict(zip(self.outputs, values, strict=True))
