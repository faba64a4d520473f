"""Which surveys AWX accepts, and what it keeps of a launch."""

from __future__ import annotations

import json

from .objects import Refused

_TYPES = {"text": str, "textarea": str, "password": str, "multiplechoice": str, "integer": int, "float": (int, float)}


def check(survey: dict) -> None:
    """Refuse a survey that AWX does not store."""

    def require(holds, message):
        if not holds:
            raise Refused(400, {"error": message})

    for field, kind in (("name", str), ("description", str), ("spec", list)):
        require(isinstance(survey.get(field), kind), f"The survey's {field} is not a {kind.__name__}.")
    require(survey["spec"], "The survey has no questions.")
    for question in survey["spec"]:
        for field, kind in (("type", str), ("question_name", str), ("variable", str), ("required", bool)):
            require(isinstance(question.get(field), kind), f"{field} of {question} is not a {kind.__name__}.")
        require(question["type"] in _TYPES, f"{question} has an unknown type.")
        require(all(isinstance(question.get(key, 0), int) for key in ("min", "max")), f"{question} has a bad limit.")
        require(question["type"] != "multiplechoice" or "choices" in question, f"{question} has no choices.")
        require(question.get("default", "") == "" or _fits(question, question["default"]), f"{question}: bad default.")
    variables = [question["variable"] for question in survey["spec"]]
    require(len(set(variables)) == len(variables), "A variable is asked twice.")


def accept(template: dict, questions: list[dict], answers: dict, prompts: dict) -> tuple[dict, dict, dict]:
    """The answers and the prompts, such as a limit, that AWX keeps, and what it calls `ignored_fields`."""
    errors = []
    for question in questions:
        name = question["variable"]
        if name not in answers:
            errors += [f"'{name}' value missing"] * question["required"]  # Even where it has a default.
        elif not _fits(question, answers[name]):
            errors.append(f"{answers[name]!r} is no answer to '{name}'")
    if errors:
        raise Refused(400, {"variables_needed_to_start": errors})
    asked = {question["variable"] for question in questions}
    kept = {name: value for name, value in answers.items() if name in asked or template["ask_variables_on_launch"]}
    prompted, ignored = split_prompts(template, prompts)
    if dropped := {name: value for name, value in answers.items() if name not in kept}:
        ignored["extra_vars"] = dropped
    return kept, prompted, ignored


def split_prompts(template: dict, prompts: dict) -> tuple[dict, dict]:
    """Those that the template asks for on launch, and the others."""
    changed = {field: value for field, value in prompts.items() if value not in (None, template.get(field))}
    prompted = {field: value for field, value in changed.items() if template.get(f"ask_{field}_on_launch")}
    return prompted, {field: value for field, value in changed.items() if field not in prompted}


def extra_vars(template: dict, questions: list[dict], given: dict) -> dict:
    """A survey's default beats the template's own variable."""
    defaults = {each["variable"]: each["default"] for each in questions if _fits(each, each.get("default"))}
    return {**json.loads(template["extra_vars"] or "{}"), **defaults, **given}


def _fits(question: dict, answer) -> bool:
    if isinstance(answer, bool) or not isinstance(answer, _TYPES[question["type"]]):
        return False
    if question["type"] == "multiplechoice":
        return answer in question["choices"]
    size = len(answer) if isinstance(answer, str) else answer
    return question.get("min", size) <= size <= question.get("max", size)
