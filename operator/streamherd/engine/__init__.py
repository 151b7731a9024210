"""Fetches, leases and settles entries for a front end, which runs the jobs. The library is one."""
