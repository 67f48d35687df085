"""The HTTP side of the daemon: /metrics, /healthz, the live page and its API."""
