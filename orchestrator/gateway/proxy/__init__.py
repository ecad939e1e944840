"""The HTTPS proxy of the processes that a run starts. proxy.py says how to claim a host."""
