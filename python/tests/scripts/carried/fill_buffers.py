"""Jobs whose first worker fills buffers before there is a second.

Usage: fill_buffers.py FOLDER
"""

import buffers
from carried_jobs import exit_on_a_warning, job, refused_job, small_job

AS_NEEDED = "--direct_num_workers=0"

small_job()
buffers.write_by_a_computed_name()
refused_job("unnamed", buffers.write_by_a_computed_name, AS_NEEDED)
buffers.UNNAMED[0].clear()

exit_on_a_warning()
job("after a large job", buffers.write_once, AS_NEEDED)

# What that job wrote in this process is now the state that the next begins with.
vars(buffers)["_writer"] = None
small_job()
job("after a small job", buffers.write_once, AS_NEEDED)
