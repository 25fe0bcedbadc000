"""Takes names from `config`, and registers with it."""

import config
from config import RATE, TABLE

__all__ = ["RATE", "TABLE"]


class Plugin:
    name = "plugin"


config.PLUGINS.append(Plugin)
