"""Roles, the server, supervision and the local launcher."""
