"""Carries the globals and class attributes of the user's own modules to a worker.

The worker imports the modules that the job uses, and sends an outline of what they
hold. The submitting process compares that with its own, and answers with only what
differs. So whatever an import makes afresh, such as a lock or a client, is never
pickled, and objects that are shared between modules stay shared.
"""
