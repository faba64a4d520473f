"""Generators of the manual's reference parts, the roles' files and the AWX surveys, from the tables in the code."""

from . import findings, known_failures, roles, surveys, variables


def generated():
    """By file, what it should hold."""
    page = findings.render(findings.PAGE.read_text())
    return {findings.PAGE: page, **known_failures.files(), **variables.files(), **roles.files(), **surveys.files()}
