"""No job uses this. It notes each import, and is given what cannot be copied."""

import os
import sys
from pathlib import Path

Path(sys.argv[1], f"{os.getpid()}.imported").touch()
HANDLE: object = None
