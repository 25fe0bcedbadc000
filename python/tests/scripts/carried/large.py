"""Tables that are too large to be compared member by member."""

import os

KEPT = {str(number): [number] for number in range(20_000)}
CHANGED = {str(number): [number] for number in range(20_000)}
os.environ["TABLE_OF_THE_IMPORT"] = str(id(KEPT))


def is_kept() -> bool:
    return os.environ["TABLE_OF_THE_IMPORT"] == str(id(KEPT))
