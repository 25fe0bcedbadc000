"""A client that the import makes, and that a script then replaces."""

import sqlite3

REPLACED = sqlite3.connect(":memory:")
