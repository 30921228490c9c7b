from typing import final

__version__: str

@final
class Plan: ...

def stream(data: object, names: list[str] | None = None, schema: object = None) -> Plan: ...
