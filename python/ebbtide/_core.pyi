from typing import final

__version__: str

@final
class Plan: ...
