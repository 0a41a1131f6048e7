"""Calls language models over the OpenAI protocol."""
