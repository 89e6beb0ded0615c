"""The type ids and stored keys are the format: moving or renaming code must not change them."""

import inspect
import json
import pkgutil
import re
from dataclasses import dataclass, fields, is_dataclass
from importlib import import_module
from pathlib import Path

from oracles import ROOT
from torch import nn

import mfp_exp
from mfp_exp.data.schema import Field, Schema
from mfp_exp.serialization.codec import deserialize, serialize
from mfp_exp.serialization.registry import LOCATIONS, STORED_KEYS
from mfp_exp.serialization.type_ids import get_type_id, resolve_type_id, to_stored_keys
from mfp_exp.settings import Storable, get_parameters

SNAPSHOT = json.loads(Path(__file__).with_name("format_2.json").read_text())


def list_stored_keys(type_id):
    cls = resolve_type_id(type_id, object, ())
    if issubclass(cls, nn.Module):
        names = [] if type_id.startswith("pyg.") else get_parameters(cls)
    else:
        names = [field.name for field in fields(cls) if field.init] if is_dataclass(cls) else []
    return sorted(to_stored_keys(type_id, dict.fromkeys(names)))


def list_statistic_keys():
    sources = (path.read_text(encoding="utf-8") for path in (ROOT / "mfp_exp").rglob("*.py"))
    return sorted({key for text in sources for key in re.findall(r'\.fitted\(\s*f?"(.+?)"', text)})


def list_schema_keys():
    return {cls.__name__: sorted(field.name for field in fields(cls)) for cls in (Schema, Field)}


def test_type_ids_and_stored_keys_match_the_snapshot():
    assert {type_id: list_stored_keys(type_id) for type_id in LOCATIONS} == SNAPSHOT["types"]


def test_the_keys_of_fitted_statistics_match_the_snapshot():
    assert list_statistic_keys() == SNAPSHOT["statistics"]


def test_the_keys_of_a_schema_match_the_snapshot():
    assert list_schema_keys() == SNAPSHOT["schema"]


def test_every_public_storable_class_is_registered():
    modules = [
        import_module(module.name)
        for module in pkgutil.walk_packages(mfp_exp.__path__, "mfp_exp.")
        if "triton" not in module.name
    ]
    classes = {
        cls
        for module in modules
        for name, cls in inspect.getmembers(module, inspect.isclass)
        if issubclass(cls, Storable) and cls.__module__ == module.__name__ and name[0] != "_"
    }
    unregistered = {
        cls.__name__
        for cls in classes
        if not inspect.isabstract(cls) and get_type_id(cls) not in LOCATIONS
    }
    assert unregistered == {"Storable", "Checked", "GraphEstimator", "GraphPredictor"}


def test_every_type_of_format_1_has_a_registered_id():
    table = json.loads((ROOT / "mfp_exp/serialization/format_1.json").read_text())
    assert {entry["type"] for entry in table.values()} <= set(LOCATIONS)


@dataclass
class RenamedScaler:
    centre: float


def test_a_moved_class_with_a_renamed_field_keeps_its_format(monkeypatch):
    monkeypatch.setattr(mfp_exp.errors, "RenamedScaler", RenamedScaler, raising=False)
    monkeypatch.setattr(RenamedScaler, "__module__", "mfp_exp.errors")
    monkeypatch.setitem(LOCATIONS, "model.scaler", "mfp_exp.errors:RenamedScaler")
    monkeypatch.setitem(STORED_KEYS, "model.scaler", {"centre": "mean"})
    stored = {"type": "model.scaler", "fields": {"mean": 2.5}}
    assert serialize(RenamedScaler(2.5), []) == stored
    assert deserialize(stored, {}, ()) == RenamedScaler(2.5)
