apiVersion: v2
name: groundplan
description: Goals, subgoals, plans and transition models for robots, each with a verdict.
type: application
version: 0.1.0
appVersion: 0.1.0
