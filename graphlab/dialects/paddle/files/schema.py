"""Paddle's protobuf messages, in a pool of our own so that real Paddle can be imported beside it.

A field is `number name:type`, with `*` for repeated. None is required, so that a file which lacks
one gets our message and not the parser's. String attributes are bytes, since some hold programs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

if TYPE_CHECKING:

    class Message(message.Message):
        """A message whose fields come from the table below, where a type checker cannot look."""

        def __init__(self, **fields: object) -> None: ...
        def __getattr__(self, field: str) -> Any: ...
        def __setattr__(self, field: str, value: object) -> None: ...
else:
    Message = message.Message

_PACKAGE = "graphlab.paddle"
_ENUMS = {
    "AttrType": """INT=0 FLOAT=1 STRING=2 INTS=3 FLOATS=4 STRINGS=5 BOOLEAN=6 BOOLEANS=7 BLOCK=8
        LONG=9 BLOCKS=10 LONGS=11 FLOAT64S=12 VAR=13 VARS=14 FLOAT64=15 SCALAR=16 SCALARS=17""",
    "Scalar.Type": "BOOLEAN=1 LONG=2 FLOAT64=3 COMPLEX128=4",
    "VarType.Type": """BOOL=0 INT16=1 INT32=2 INT64=3 FP16=4 FP32=5 FP64=6 DENSE_TENSOR=7
        SELECTED_ROWS=8 FEED_MINIBATCH=9 FETCH_LIST=10 STEP_SCOPES=11 LOD_RANK_TABLE=12
        DENSE_TENSOR_ARRAY=13 PLACE_LIST=14 READER=15 RAW=17 TUPLE=18 SIZE_T=19 UINT8=20 INT8=21
        BF16=22 COMPLEX64=23 COMPLEX128=24 STRING=25 STRINGS=26 VOCAB=27 FEED_LIST=28 PSTRING=29
        SPARSE_COO=30 SPARSE_CSR=31 FP8_E4M3FN=32 FP8_E5M2=33 UINT16=36 UINT32=37 UINT64=38""",
    "PassDesc.RoleType": "kVariable=0 kOperator=1",
    "PassDesc.OperationType": "kAdd=0 kSub=1 kMul=2 kDiv=3 kSize=4 kMod=5",
    "PassDesc.ConditionType": "kEQ=0 kNE=1 kGT=2 kGE=3 kLT=4 kLE=5",
}
_MESSAGES = {
    "ProgramDesc": "1 blocks*:BlockDesc, 4 version:Version, 5 op_version_map:OpVersionMap",
    "Version": "1 version:int64",
    "OpVersion": "1 version:int32",
    "OpVersionMap": "1 pair*:OpVersionMap.Pair",
    "OpVersionMap.Pair": "1 op_name:string, 2 op_version:OpVersion",
    "BlockDesc": """1 idx:int32, 2 parent_idx:int32, 3 vars*:VarDesc, 4 ops*:OpDesc,
        5 forward_block_idx:int32""",
    "Complex": "1 r:double, 2 i:double",
    "Scalar": "1 type:Scalar.Type, 2 b:bool, 3 i:int64, 4 r:double, 5 c:Complex",
    "OpDesc": """1 inputs*:OpDesc.Var, 2 outputs*:OpDesc.Var, 3 type:string, 4 attrs*:OpDesc.Attr,
        5 is_target:bool""",
    "OpDesc.Var": "1 parameter:string, 2 arguments*:string",
    "OpDesc.Attr": """1 name:string, 2 type:AttrType, 3 i:int32, 4 f:float, 5 s:bytes,
        6 ints*:int32, 7 floats*:float, 8 strings*:bytes, 10 b:bool, 11 bools*:bool,
        12 block_idx:int32, 13 l:int64, 14 blocks_idx*:int32, 15 longs*:int64, 16 float64s*:double,
        17 var_name:string, 18 vars_name*:string, 19 float64:double, 20 scalar:Scalar,
        21 scalars*:Scalar""",
    "VarDesc": """1 name:string, 2 type:VarType, 3 persistable:bool, 4 need_check_feed:bool,
        5 is_parameter:bool, 6 stop_gradient:bool, 7 attrs*:VarDesc.Attr""",
    "VarDesc.Attr": "1 name:string, 2 type:AttrType, 3 i:int32, 4 s:bytes, 5 ints*:int32",
    "VarType": """1 type:VarType.Type, 2 selected_rows:TensorDesc, 3 dense_tensor:VarType.Dense,
        4 tensor_array:VarType.Dense, 5 reader:VarType.Reader, 7 tuple:VarType.Tuple,
        8 string:TensorDesc, 9 strings:TensorDesc, 10 vocab:TensorDesc, 11 sparse_coo:TensorDesc,
        12 sparse_csr:TensorDesc""",
    "VarType.Dense": "1 tensor:TensorDesc, 2 legacy_lod_level:int32",
    "VarType.Reader": "1 dense_tensor*:VarType.Dense",
    "VarType.Tuple": "1 element_type*:VarType.Type",
    "TensorDesc": "1 data_type:VarType.Type, 2 dims*:int64",
    "MultiPassDesc": "1 pass_type:string, 2 pass_descs*:PassDesc",
    "PassDesc": """1 pattern*:OpDesc, 2 replace*:OpDesc, 3 var_maps*:PassDesc.VarMap,
        4 var_attr_maps*:PassDesc.AttrMap, 5 op_attr_maps*:PassDesc.AttrMap,
        6 var_attr_conditions*:PassDesc.AttrCondition,
        7 op_attr_conditions*:PassDesc.AttrCondition""",
    "PassDesc.VarMap": "1 pattern_var:string, 2 replace_var:string",
    "PassDesc.Attr": """1 role:PassDesc.RoleType, 2 var_name:string, 3 op_index:int32,
        4 name:string, 5 element_name:string, 6 element_index:int32,
        7 operation:PassDesc.OperationType""",
    "PassDesc.Operation": """1 type:PassDesc.OperationType, 2 attr:PassDesc.Attr,
        3 value:OpDesc.Attr""",
    "PassDesc.AttrMap": """1 pattern_attr:PassDesc.Attr, 2 replace_attr:PassDesc.Attr,
        3 operation:PassDesc.Operation""",
    "PassDesc.AttrCondition": """1 attr:PassDesc.Attr, 2 type:PassDesc.ConditionType,
        3 condition_attr:PassDesc.Attr, 4 condition_value:OpDesc.Attr,
        5 operation:PassDesc.Operation""",
}


def _build_pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="graphlab_paddle.proto", package=_PACKAGE)
    messages: dict[str, descriptor_pb2.DescriptorProto] = {}
    for path, fields in _MESSAGES.items():
        outer, _, name = path.rpartition(".")
        siblings = messages[outer].nested_type if outer else file.message_type
        messages[path] = siblings.add(name=name)
        for text in fields.split(","):
            number, name, kind = text.replace(":", " ").split()
            field = messages[path].field.add(name=name.rstrip("*"), number=int(number))
            field.label = field.LABEL_REPEATED if name.endswith("*") else field.LABEL_OPTIONAL
            if kind.islower():
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            else:
                field.type = field.TYPE_ENUM if kind in _ENUMS else field.TYPE_MESSAGE
                field.type_name = f".{_PACKAGE}.{kind}"
    for path in _ENUMS:
        outer, _, name = path.rpartition(".")
        enum = (messages[outer] if outer else file).enum_type.add(name=name)
        for name, code in codes(path).items():
            enum.value.add(name=name, number=code)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def codes(enum: str) -> dict[str, int]:
    """The numbers of an enum, by name."""
    pairs = (item.split("=") for item in _ENUMS[enum].split())
    return {name: int(code) for name, code in pairs}


_POOL = _build_pool()


def _message(name: str) -> type[Message]:
    descriptor = _POOL.FindMessageTypeByName(f"{_PACKAGE}.{name}")
    return cast("type[Message]", message_factory.GetMessageClass(descriptor))


ProgramDesc = _message("ProgramDesc")
BlockDesc = _message("BlockDesc")
OpDesc = _message("OpDesc")
VarDesc = _message("VarDesc")
TensorDesc = _message("TensorDesc")
MultiPassDesc = _message("MultiPassDesc")

# Element types by the code that declarations, weight records and `dtype` attributes use.
DTYPES = {
    code: name.lower().replace("fp", "float").replace("bf", "bfloat")
    for name, code in codes("VarType.Type").items()
    if name.startswith(("BOOL", "INT", "UINT", "FP", "BF", "COMPLEX"))
}
DTYPE_CODES = {name: code for code, name in DTYPES.items()}
