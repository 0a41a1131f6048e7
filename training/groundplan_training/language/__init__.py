"""Trains the instruction parser's word tagger on generated instructions."""
