"""Jobs whose first worker fills buffers before there is a second.

Usage: fill_buffers.py FOLDER
"""

from unittest import mock

import buffers
import numpy
from carried_jobs import exit_on_a_warning, job, refused_job, small_job

from fresnel_runner.workers.modules import sender

AS_NEEDED = "--direct_num_workers=0"

small_job()
buffers.write_by_a_computed_name()
refused_job("unnamed", buffers.write_by_a_computed_name, AS_NEEDED)
buffers.UNNAMED[0].clear()

with mock.patch.object(sender, "Snapshot", side_effect=MemoryError):
    refused_job("no snapshot", lambda: True)

exit_on_a_warning()
job("after a large job", buffers.write_once, AS_NEEDED)

# What that job wrote in this process is now the state that the next begins with.
vars(buffers)["_writer"] = None
small_job()
job("after a small job", buffers.write_once, AS_NEEDED)

buffers.WEIGHTS = numpy.ones(9_000_000)
buffers.SELF_PICKLING.items = (7,)
job("no copy", buffers.read_what_has_no_copy)
