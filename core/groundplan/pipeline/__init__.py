"""From a request to an answer: tasks, routing, proposers, strategies and prompting."""
