"""Makes tests/data/onnx/ with PyTorch's two exporters, ONNX Runtime's quantisers and onnx itself.

Needs torch, safetensors, onnx, onnxscript and onnxruntime. Run it from the top of the repository.
"""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization as ort
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from safetensors.numpy import save_file
from torch import nn

OUT = Path("tests/data/onnx")
INPUT = (torch.tensor([[1, 5, 2]]),)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(16)  # Both blocks' are equal, so the exporter keeps one.
        self.mlp = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 16, bias=False))

    def forward(self, x):
        return x + 0.5 * self.mlp(self.norm(x))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 16)
        self.layers = nn.ModuleList([Block(), Block()])
        self.conv = nn.Conv1d(16, 6, 2)
        self.head = nn.Linear(6, 4)  # Its input is a matrix, so it becomes a Gemm.

    def forward(self, ids):
        x = self.embed(ids)
        for layer in self.layers:
            x = layer(x)
        return self.head(self.conv(x.transpose(1, 2)).mean(2))


class Unnamable(nn.Module):
    """Products whose node is named after a module, and whose matrix is not that module's weight."""

    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.conv, self.norm = nn.Conv1d(3, 3, 1), nn.BatchNorm1d(3)
        self.twice = nn.Linear(4, 4)

    def forward(self, x):
        x = self.norm(self.conv(self.attention(x, x, x)[0]))
        return self.twice(self.twice(x))


class Hidden(nn.Module):
    """Nothing calls `parts`, so the nodes' names leave it out."""

    def __init__(self):
        super().__init__()
        layers = nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4, bias=False)
        self.parts = nn.ModuleDict({"inner": nn.Sequential(*layers)})

    def forward(self, x):
        return self.parts["inner"](x)


class Samples(ort.CalibrationDataReader):
    def __init__(self):
        self.left = [{"ids": INPUT[0].numpy()}]

    def get_next(self):
        return self.left.pop() if self.left else None


def save_source(model, name):
    save_file({k: v.numpy() for k, v in model.state_dict().items()}, OUT / name)


def export():
    net = Net().eval()
    net.layers[1].mlp[2].weight.data = net.layers[0].mlp[2].weight.data.clone()
    save_source(net, "source.safetensors")
    torch.onnx.export(net, INPUT, OUT / "traced.onnx", dynamo=False, input_names=["ids"])
    dynamo = torch.onnx.export(net, INPUT, dynamo=True, verbose=False).model_proto
    for node in dynamo.graph.node:  # The others hold the paths of the machine.
        kept = [p for p in node.metadata_props if p.key.endswith(("name_scopes", "hierarchy"))]
        del node.metadata_props[:]
        node.metadata_props.extend(kept)
    onnx.save(dynamo, OUT / "dynamo.onnx")

    (OUT / "external").mkdir(exist_ok=True)
    (OUT / "external/model.onnx_data").unlink(missing_ok=True)
    onnx.save(
        onnx.load(OUT / "traced.onnx"),
        OUT / "external/model.onnx",
        save_as_external_data=True,
        location="model.onnx_data",
        size_threshold=256,
    )
    odd = Unnamable().eval()
    save_source(odd, "unnamable.safetensors")
    torch.onnx.export(odd, (torch.randn(1, 3, 4),), OUT / "unnamable.onnx", dynamo=False)


def export_hidden():
    hidden, path = Hidden().eval(), OUT / "hidden.onnx"
    save_source(hidden, "hidden.safetensors")
    torch.onnx.export(hidden, (torch.randn(1, 3, 4),), path, dynamo=False)

    options = onnxruntime.SessionOptions()  # It makes a Gemm, without transB, of MatMul and Add.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(OUT / "fused.onnx")
    onnxruntime.InferenceSession(path, options)

    model = onnx.load(path)
    for number, node in enumerate(model.graph.node):  # As before PyTorch 1.13.
        node.name = f"{node.op_type}_{number}"
    onnx.save(model, OUT / "numbered.onnx")


def quantise():
    traced = OUT / "traced.onnx"
    ort.quantize_dynamic(traced, OUT / "dynamic_u8.onnx", weight_type=ort.QuantType.QUInt8)
    ort.quantize_dynamic(traced, OUT / "dynamic_channels.onnx", per_channel=True)
    ort.quantize_static(traced, OUT / "qdq_channels.onnx", Samples(), per_channel=True)
    ort.quantize_static(traced, OUT / "operators.onnx", Samples(), ort.QuantFormat.QOperator)
    for name, form in (("nbits", ort.QuantFormat.QOperator), ("qdq_blocks", ort.QuantFormat.QDQ)):
        quantiser = MatMulNBitsQuantizer(onnx.load(traced), block_size=16, quant_format=form)
        quantiser.process()
        onnx.save(quantiser.model.model, OUT / f"{name}.onnx")
    quantiser = MatMulBnb4Quantizer(onnx.load(traced), 1, 16)
    quantiser.process()
    onnx.save(quantiser.model.model, OUT / "bnb4.onnx")


def decode_as_the_runtimes_do():
    """The exact values of the first MatMul's weight, as each file's own operator gives them."""
    decoded = {}
    for name in ("qdq_channels", "qdq_blocks", "nbits"):
        model = onnx.load(OUT / f"{name}.onnx")
        held = {t.name: t for t in model.graph.initializer}
        first = min(key for key in held if key.startswith("onnx::MatMul"))
        node = next(n for n in model.graph.node if first in n.input)
        inputs = [held[i] for i in node.input if i in held]
        if name == "nbits":
            inputs.append(numpy_helper.from_array(np.eye(16, dtype=np.float32), node.input[0]))
        output = helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, None)
        graph = helper.make_graph([node], name, [], [output], inputs)
        alone = helper.make_model(graph, opset_imports=model.opset_import, ir_version=10)
        if name == "nbits":
            runtime = onnxruntime.InferenceSession(alone.SerializeToString())
        else:
            runtime = ReferenceEvaluator(alone)
        decoded[name] = np.ascontiguousarray(runtime.run(None, {})[0].T)
    save_file(decoded, OUT / "decoded.safetensors")


def write_every_type_and_place():
    """Each tensor is [-2, 1, 4] or [2, 1, 4], both as raw bytes and in its typed field."""
    tensors = []
    for name in (
        "FLOAT DOUBLE FLOAT16 BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ "
        "INT4 INT8 INT16 INT32 INT64 UINT4 UINT8 UINT16 UINT32 UINT64"
    ).split():
        code = getattr(TensorProto, name)
        values = [2 if name.startswith("U") else -2, 1, 4]
        array = np.array(values).astype(helper.tensor_dtype_to_np_dtype(code))
        tensors.append(numpy_helper.from_array(array, f"raw.{name}"))
        tensors.append(helper.make_tensor(f"typed.{name}", code, [3], values))
    tensors += [
        helper.make_tensor("bool", TensorProto.BOOL, [2], [True, False]),
        helper.make_tensor("complex", TensorProto.COMPLEX64, [1], [1 - 2j]),
        helper.make_tensor("f4", TensorProto.FLOAT4E2M1, [2], [-0.5, 6]),
        helper.make_tensor("int2", TensorProto.INT2, [5], [-2, -1, 0, 1, -2]),
        helper.make_tensor("words", TensorProto.STRING, [1], [b"a"]),
    ]

    def one(name, value):
        return numpy_helper.from_array(np.float32([value]), name)

    def branch(value):
        return helper.make_graph([], "branch", [], [], [one("w", value)])

    indices = numpy_helper.from_array(np.int64([4]))
    nodes = [
        helper.make_node("Constant", [], ["c"], value=one("ignored", 1)),
        helper.make_node("Constant", [], ["floats"], value_floats=[1.5, 2.5]),
        helper.make_node("Constant", [], ["int"], value_int=-7),
        helper.make_node("ConstantOfShape", ["int"], ["filled"], value=one("", 2)),
        helper.make_node("If", ["bool"], ["if"], then_branch=branch(3), else_branch=branch(4)),
        helper.make_node("Scaler", ["c"], ["scaled"], domain="ai.onnx.ml", scale=[8.0]),
    ]
    sparse = helper.make_sparse_tensor(one("sparse", 5), indices, [2, 3])
    graph = helper.make_graph(nodes, "all", [], [], tensors, sparse_initializer=[sparse])
    constant = helper.make_node("Constant", [], ["k"], value=one("", 6))
    function = helper.make_function("local", "F", [], ["k"], [constant], [])
    model = helper.make_model(graph, functions=[function], producer_name="tests")
    model.training_info.add().algorithm.CopyFrom(branch(7))
    helper.set_model_props(model, {"step": "12"})
    onnx.save(model, OUT / "everything.onnx")


if __name__ == "__main__":
    torch.manual_seed(0)
    OUT.mkdir(exist_ok=True)
    export()
    write_every_type_and_place()
    quantise()
    decode_as_the_runtimes_do()
    export_hidden()
