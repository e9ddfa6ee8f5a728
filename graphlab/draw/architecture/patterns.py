"""The idioms that have a fixed form, as patterns over units."""

from __future__ import annotations

from graphlab.draw.architecture.matching import Text, idiom
from graphlab.draw.architecture.units import Net, Unit
from graphlab.ir.terms import Term, op
from graphlab.rewrite.pattern import any_of, optional

_project = op.linear | op.conv
_square = op.pow | op.mul | op.square


def _over_its_size(x: Term, measured: Term) -> Term:
    root = (op.sqrt | op.rsqrt)(op.mean(_square(measured)))
    return (op.div | op.mul)(x, optional(op.reciprocal(root)))


def _standardized(x: Term) -> Term:
    mean = op.mean(x)
    centered = op.sub(x, mean)
    again = op.sub(x, any_of(mean, op.mean(x)))  # as where a variance is spelt out
    return any_of(_over_its_size(centered, centered), _over_its_size(centered, again))


@idiom("norm", _standardized)
def layer_norm(net: Net) -> Text:
    return ("Layer norm",)


@idiom("norm", lambda x: _over_its_size(x, x))
def rms_norm(net: Net) -> Text:
    return ("RMS norm",)


def _unit_length(x: Term) -> Term:
    spelt = (op.sqrt | op.pow)(op.sum(_square(x)))
    return op.div(x, optional(op.clip(any_of(spelt, op.l2(x)))))


@idiom("norm", _unit_length)
def l2_norm(net: Net) -> Text:
    return ("L2 norm",)


def _modulated(x: Term, condition: Term) -> Term:
    scale = op.linear(condition)
    return op.add(op.mul(optional(op.norm(x)), scale), any_of(scale, op.linear(condition)))


@idiom("norm", _modulated)
def adaptive_norm(net: Net) -> Text:
    return ("Adaptive norm",)


def _excited(x: Term) -> Term:
    def layer(given: Term, name: str) -> Term:
        return optional(op.activation(optional(op.norm(_project(given).named(name)))))

    return op.mul(x, layer(layer(op.global_pool(x), "squeeze"), "excite"))


@idiom("excite", _excited)
def squeeze_and_excite(net: Net, squeeze: Unit, excite: Unit) -> Text:
    return "Squeeze-excite", f"{excite.width} → {squeeze.width} → {excite.width}"


@idiom("excite", lambda x: op.mul(x, op.activation(_project(op.global_pool(x)))))
def channel_gate(net: Net) -> Text:
    return ("Squeeze-excite",)


def _feed_forward(x: Term) -> Term:
    hidden = op.activation(optional(op.conv(_project(x).named("up")))).named("act")
    return _project(any_of(op.mul(hidden, _project(x).named("gate")), hidden)).named("down")


@idiom("feed_forward", _feed_forward)
def feed_forward(net: Net, up: Unit, act: Unit, down: Unit, gate: Unit | None = None) -> Text:
    given = up.lines[0].partition(" ")[0] if up.kind == "linear" else str(down.width)
    is_added = any(after.role == "add" or after.kind == "norm" for after in net.succ[down])
    widens = "attention" in net.made and (up.width or 0) > (down.width or 0)
    if up.kind == "linear":
        is_one = is_added or (widens and given == str(down.width))
    else:  # much like a block of any convolutional net
        is_one = is_added and widens and any(before.kind == "norm" for before in net.pred[up])
    if not is_one or up.kind != down.kind:
        return ()
    return "Feed-forward", f"{given} → {up.width} → {down.width}", "gated " * bool(gate) + act.title


def _layer(x: Term) -> Term:
    main = _project(x).named("main")
    normed = op.norm(main).named("norm")
    return any_of(op.activation(any_of(normed, main)).named("act"), normed)


@idiom("", _layer)
def layer(net: Net, main: Unit, norm: Unit | None = None, act: Unit | None = None) -> Text:
    if norm and norm.title in ("Layer norm", "RMS norm", "L2 norm"):
        return ()
    after = (unit.title.replace("Batch norm", "BN") for unit in (norm, act) if unit)
    return main.title, *main.lines, ", ".join(after)


def _inverted(x: Term) -> Term:
    spatial = op.conv(op.conv(x).named("up")).named("spatial")
    down = op.conv(optional(op.excite(spatial))).named("down")
    return any_of(op.add(x, down), down)


@idiom("block", _inverted)
def inverted_bottleneck(net: Net, up: Unit, spatial: Unit, down: Unit) -> Text:
    is_inverted = up.title == down.title == "Conv 1×1" and spatial.title.startswith("DW")
    return ("Inverted bottleneck",) * (is_inverted and "activation" not in down.kinds)
