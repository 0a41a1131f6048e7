"""Hosts language models on Ray Serve, behind the OpenAI protocol."""
