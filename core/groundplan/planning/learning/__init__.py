"""Learns lifted operators from traces of successful and failed actions."""
