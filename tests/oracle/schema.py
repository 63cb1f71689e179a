"""schema.py SCHEMA CONFIG...: for each config, what the jsonschema library finds wrong with it."""

import json
import sys
import tomllib
from pathlib import Path

from jsonschema import Draft7Validator

schema = json.loads(Path(sys.argv[1]).read_text())
Draft7Validator.check_schema(schema)
validator = Draft7Validator(schema)
problems = {
    name: [error.message for error in validator.iter_errors(tomllib.loads(Path(name).read_text()))]
    for name in sys.argv[2:]
}
print(json.dumps(problems))
