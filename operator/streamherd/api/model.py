"""What every model of the resource shares."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    # Unknown fields are ignored, so that an older operator survives a newer CRD.
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        frozen=True,
        defer_build=True,
    )


def rules(*checks: tuple[str, str]) -> dict[str, Any]:
    """Schema keywords that make the API server enforce each (CEL expression, message)."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in checks]}


def keyed_by(key: str) -> dict[str, Any]:
    """Schema keywords for a list whose items are told apart by one field."""
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}
