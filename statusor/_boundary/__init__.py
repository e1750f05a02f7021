"""Exceptions in and out, and which code an exception means."""
