"""JSON Schema validation that fetches nothing, and whose patterns run in linear time."""

from collections.abc import Callable
from typing import Any

import jsonschema_rs

from evalledger.domain.documents import well_formed
from evalledger.domain.errors import InputError


def schema_checker(schema: Any) -> Callable[[Any], bool]:
    try:
        validator = jsonschema_rs.validator_for(
            schema, offline=True, pattern_options=jsonschema_rs.RegexOptions()
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InputError(
            "BAD_SCHEMA",
            f"the JSON Schema is not usable: {str(error).splitlines()[0]}",
            "It must stand alone, and its patterns cannot use look-around or back-references.",
        ) from error
    return lambda value: validator.is_valid(well_formed(value))
