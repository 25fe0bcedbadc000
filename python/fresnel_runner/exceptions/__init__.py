"""Brings the exception that failed a job from its worker to whoever waits for the job.

The server relays only a failure's text. The exception itself never passes through it.
"""
