"""Rewrite arguments as users type them into ones that Hydra's grammar accepts."""

import re
import sys
from urllib.parse import quote

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString

from mfp_exp.experiments.records.cache_key import EXPLICIT_CLASSIFIER

NUMERIC_GROUPS = ("sparsity", "eta", "gamma", "homophily")
TEXT_KEYS = (
    "out",
    "model",
    "task.sensitive",
    "task.pairs",
    *(f"dataset.{name}" for name in ("nodes", "edges", "x", "y", "path", "graph")),
    *(f"dataset.{name}" for name in ("label", "id", "source", "target", "weight")),
)
TEXT_COLLECTIONS = tuple(
    f"dataset.{name}"
    for name in (
        *("missing", "not_missing", "categorical", "numeric", "features", "ignore"),
        *("bounds", "categories", "public"),
    )
)
# A comma in one of these is text even in a sweep.
VERBATIM_KEYS = tuple(f"dataset.{name}" for name in ("split", "separator", "quote", "sheet"))
_MFP_SETTINGS = ("eta", "gamma", *(f"method.{n}" for n in ("p", "mu", "sigma", "aggregation")))
_GCN_SETTINGS = tuple(f"classifier.{name}" for name in ("hidden", "layers", "dropout"))
_CLASSIFIER_OVERRIDE = re.compile(r"[+~]*classifier[.=]")
_EXPLICIT_CLASSIFIER = f"{EXPLICIT_CLASSIFIER}=true"
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_TOKEN = re.compile(rf"\s*({_QUOTED.pattern}|[\[\]{{}},:]|[^\[\]{{}},:]+)")


def rewrite_arguments(arguments: list[str], *, sweep: bool) -> list[str]:
    """Return `arguments` in Hydra's grammar. In a `sweep`, a comma separates values."""
    rewritten = []
    for argument in arguments:
        if argument.lstrip("+").startswith("dataset.bounds={"):
            # Hydra would merge the mapping into the dataset's own bounds, which may be a list.
            rewritten.append("++dataset.bounds=null")
            argument = argument.lstrip("+")
        rewritten.append(_rewrite_argument(argument, sweep))
        if _CLASSIFIER_OVERRIDE.match(argument) and _EXPLICIT_CLASSIFIER not in rewritten:
            rewritten.append(_EXPLICIT_CLASSIFIER)
    # Hydra requires the overrides to be contiguous, with no flag between them.
    dataset_index = max(
        (n for n, text in enumerate(rewritten) if text.startswith("dataset=")), default=0
    )
    return [
        *rewritten[:dataset_index],
        *_get_implied_overrides(arguments),
        *rewritten[dataset_index:],
    ]


def _get_implied_overrides(arguments: list[str]) -> list[str]:
    """Return `method=mfp` if an MFP setting is passed, which a table's default would not read."""
    overrides = dict(argument.partition("=")[::2] for argument in arguments)
    settings = {*_MFP_SETTINGS, *(_GCN_SETTINGS if "classifier" not in overrides else ())} & set(
        overrides
    )
    is_user_graph = overrides.get("dataset") in ("table", "arrays")
    predicts_labels = overrides.get("task", "classify") in ("classify", "regress")
    if not (settings and is_user_graph and predicts_labels) or {"method", "experiment"} & set(
        overrides
    ):
        return []
    print(f"{min(settings)} is given, so the method is mfp", file=sys.stderr)
    return ["method=mfp"]


def _rewrite_argument(argument: str, sweep: bool) -> str:
    key, equals, value = argument.partition("=")
    if not equals or value == "null":
        return argument
    if key in NUMERIC_GROUPS:
        return f"{key}={','.join(_convert_numbers(argument))}"
    if key in TEXT_KEYS and not _QUOTED.match(value) and "${" not in value:
        return f"{key}={','.join(map(_quote_text, value.split(',') if sweep else [value]))}"
    if key in VERBATIM_KEYS and not re.fullmatch(
        rf"\w*|\$?\{{.*|{_QUOTED.pattern}", value, re.ASCII
    ):
        return f"{key}={_quote_text(value)}"
    if key == "method.weights":
        return f"{key}={_quote_collection(value, quote_entries=False)}"
    if key in TEXT_COLLECTIONS:
        return f"{key}={_quote_collection(value if value.startswith(('[', '{')) else f'[{value}]')}"
    return argument


def _convert_numbers(argument: str) -> list[str]:
    """A number cannot name a file of its group, so `eta=7` becomes `eta={value:7}`."""
    override = OverridesParser.create().parse_override(argument)
    if not override.is_sweep_override():
        pairs = [(override.value(), override.get_value_element_as_str())]
    else:
        pairs = list(zip(override.sweep_iterator(), override.sweep_string_iterator(), strict=True))
    return [
        f"{{value:{round(value, 10)}}}" if isinstance(value, int | float) else text
        for value, text in pairs
    ]


def _quote_text(text: str) -> str:
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def _quote_collection(text: str, quote_entries: bool = True) -> str:
    """Quote every entry. Hydra cannot quote a key, so keys are percent-encoded."""
    tokens = [token.strip() for token in _TOKEN.findall(text)]
    parts = []
    for token, next_token in zip(tokens, [*tokens[1:], ""], strict=True):
        unquoted = token[1:-1] if _QUOTED.fullmatch(token) else token
        if token in ("[", "]", "{", "}", ",", ":", ""):
            parts.append(token)
        elif next_token == ":":
            # The first character is encoded too, or a key such as 007 would be read as a number.
            first = "".join(f"%{byte:02X}" for byte in unquoted[:1].encode())
            parts.append(first + quote(unquoted[1:], safe="").replace("~", "%7E"))
        else:
            parts.append(_quote_text(unquoted) if quote_entries else token)
    return "".join(parts)
