"""Processes, threads, retries and spend: what a run needs from the machine."""
