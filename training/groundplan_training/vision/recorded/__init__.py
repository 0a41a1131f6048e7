"""Reads user-recorded episodes in the LeRobot dataset format."""
