"""Prints whom Hermes would talk to, as one line of JSON. It runs in Hermes's own interpreter, and asks no model."""

import json
import os

# Importing this module applies the active profile, the .env files and the secret managers.
import hermes_cli.main  # noqa: F401
from hermes_cli.auth import PROVIDER_REGISTRY, AuthError
from hermes_cli.config import load_config
from hermes_cli.runtime_provider import resolve_runtime_provider


def describe() -> dict[str, object]:
    runtime = resolve_runtime_provider()
    key, address = runtime.get("api_key"), runtime.get("base_url") or ""
    known = PROVIDER_REGISTRY.get(runtime["provider"])
    names = [*known.api_key_env_vars, known.base_url_env_var] if known else []
    variables = {
        name: value
        for name, value in os.environ.items()
        if value and (name in names or name == "HERMES_INFERENCE_PROVIDER" or value.rstrip("/") in (key, address))
    }
    # A login that Hermes borrows from Claude Code or the GitHub CLI is not in its own folder.
    borrowed = {"claude_code": "ANTHROPIC_TOKEN", "gh_cli": "COPILOT_GITHUB_TOKEN"}.get(runtime.get("source"))
    if borrowed and isinstance(key, str):
        variables[borrowed] = key
    model = load_config().get("model") or {}
    return {
        "provider": runtime["provider"],
        "address": address,
        "model": model if isinstance(model, str) else model.get("default") or model.get("model"),
        "key": key if isinstance(key, str) else None,
        "variables": variables,
    }


try:
    print(json.dumps(describe()))
except AuthError as error:
    print(json.dumps({"provider": None, "error": str(error)}))
