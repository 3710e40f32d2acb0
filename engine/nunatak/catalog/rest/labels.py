"""The labels that come with a table or a view."""

from collections.abc import Mapping

from nunatak.catalog.protocol import Labels
from nunatak.iceberg.types import Json


def labels_of(load_result: Json) -> Labels | None:
    """None if there are none. They only inform, so malformed ones never fail a load.

    >>> labels_of({"labels": {"fields": [{"field-id": 3, "labels": {"pii": "yes"}}, 7]}})
    Labels(of_object={}, of_fields={3: {'pii': 'yes'}})
    """
    json = load_result.get("labels")
    if not isinstance(json, dict):
        return None
    of_fields: dict[int, Mapping[str, str]] = {}
    for entry in fields if isinstance(fields := json.get("fields"), list) else ():
        id = entry.get("field-id") if isinstance(entry, dict) else None
        if type(id) is int and (texts := _texts(entry.get("labels"))):
            of_fields[id] = {**of_fields.get(id, {}), **texts}
    of_object = _texts(json.get("object-labels"))
    return Labels(of_object, of_fields) if of_object or of_fields else None


def _texts(json: object) -> dict[str, str]:
    pairs = json.items() if isinstance(json, dict) else ()
    return {key: value for key, value in pairs if isinstance(value, str)}
