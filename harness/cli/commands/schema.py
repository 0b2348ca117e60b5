import json


def command() -> None:
    """Print the JSON Schema of task files, for an editor or a validator."""
    from harness.tasks.own.schema import json_schema

    print(json.dumps(json_schema(), indent=2))
