"""Answers, their rating scales, and their codes."""
