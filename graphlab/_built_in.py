"""The entry points of what comes with graphlab. Nothing here is imported until it is needed."""

BUILT_IN = {
    "dialects": {
        "onnx": "graphlab.dialects.onnx.dialect:DIALECT",
        "paddle": "graphlab.dialects.paddle.legacy.dialect:DIALECT",
        "pir": "graphlab.dialects.paddle.pir.dialect:DIALECT",
        "torch": "graphlab.dialects.torch.dialect:DIALECT",
    },
    # What a dialect gets for the members that it leaves out.
    "defaults": {
        "rules": "graphlab.passes.rules.identities:identity_rules",
        "shapes": "graphlab.ops.inference:ShapeInference",
    },
    "passes": {
        "optimize": "graphlab.passes.pipeline:optimize",
        "dce": "graphlab.passes.dce:dce",
        "cse": "graphlab.passes.cse:cse",
        "fold": "graphlab.passes.fold:fold",
        "simplify": "graphlab.passes.pipeline:simplify",
        "fuse": "graphlab.passes.pipeline:fuse",
        "layout": "graphlab.passes.layout:layout",
        "partition": "graphlab.passes.partition:partition",
        "inline": "graphlab.passes.inline:inline",
        "opset": "graphlab.dialects.onnx.opsets.raising:OPSET",
        "fuse_resnet_unit": "graphlab.dialects.paddle.rules.resnet_unit:fuse_resnet_unit",
    },
}

# Each built-in dialect's `Sniffer` by its suffix. It answers without importing the dialect.
SNIFFERS = {
    ".onnx": "graphlab.dialects.onnx.files.locate:OnnxSniffer",
    ".pdmodel": "graphlab.dialects.paddle.files.locate:LegacySniffer",
    ".json": "graphlab.dialects.paddle.files.locate:PirSniffer",
    ".pt2": "graphlab.dialects.torch.files.locate:TorchSniffer",
}
