"""Reads a project's target from profiles.yml without dbt, which is slow to import and may not be installed."""

import datetime
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml
from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from tallyvec.dbt_files import read_yaml
from tallyvec.errors import TallyvecError

LOCAL_TARGET = "local"
_DBT_SPARK_DEFAULT_PORT = 443


@dataclass(frozen=True)
class Target:
    profile_name: str
    name: str
    port: int
    schema: str
    is_session: bool
    """Whether dbt runs Spark in its own process, with `method: session`."""
    raw_output: dict[str, Any] = field(repr=False)
    """The target's entry in profiles.yml, with its Jinja unrendered."""

    @property
    def is_local(self) -> bool:
        return self.name == LOCAL_TARGET and not self.is_session


def read_target(profiles_file: Path, raw_profile_name: str, name: str | None, variables: Mapping[str, Any]) -> Target:
    """Return the target `name`, or the profile's default target if `name` is None.

    `raw_profile_name` is the `profile` of dbt_project.yml, and `variables` are those of `--vars`.
    """
    if not profiles_file.exists():
        raise TallyvecError(f"{profiles_file} does not exist. Name its directory with --profiles-dir.")

    def render(value: Any) -> str:
        try:
            return _render_value(value, variables)
        except TemplateError as error:
            raise TallyvecError(f"The value {value!r} in {profiles_file} cannot be rendered: {error}") from None

    profile_name = render(raw_profile_name)
    profile = read_yaml(profiles_file).get(profile_name)
    if not profile:
        raise TallyvecError(f"{profiles_file} has no profile `{profile_name}`, which dbt_project.yml names. Add it.")

    name = name or render(profile.get("target", "default"))
    outputs = profile.get("outputs") or {}
    if name not in outputs:
        raise TallyvecError(f"The profile `{profile_name}` has no target `{name}`. Its targets: {', '.join(outputs)}.")
    output = outputs[name]
    if render(output.get("type")) != "spark":
        raise TallyvecError(f"The target `{name}` is not of type spark. Choose one with --target.")

    port = render(output.get("port", _DBT_SPARK_DEFAULT_PORT))
    schema = render(output.get("schema") or "")
    if not port.isdecimal() or not schema:
        raise TallyvecError(f"The target `{name}` in {profiles_file} needs a `schema`, and an integer as its `port`.")
    return Target(profile_name, name, int(port), schema, render(output.get("method")) == "session", output)


@contextmanager
def override_target(target: Target, overrides: dict[str, Any]) -> Iterator[Path]:
    """Yield a temporary profiles directory that holds only `target`, with the keys in `overrides` replaced."""
    profile = {"target": target.name, "outputs": {target.name: target.raw_output | overrides}}
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "profiles.yml").write_text(yaml.safe_dump({target.profile_name: profile}))
        yield Path(directory)


def _render_value(value: Any, variables: Mapping[str, Any]) -> str:
    def get_required(values: Mapping[str, Any], kind: str, name: str, default: Any) -> Any:
        if name not in values and default is None:
            raise TemplateError(f"the {kind} {name} is not set. Set it, or give a default.")
        return values.get(name, default)

    environment = SandboxedEnvironment(undefined=StrictUndefined)
    # These filters only mark the type that dbt converts the rendered text to.
    environment.filters.update(dict.fromkeys(["as_bool", "as_native", "as_number", "as_text"], lambda text: text))
    return environment.from_string(str(value)).render(
        env_var=lambda name, default=None: get_required(os.environ, "environment variable", name, default),
        var=lambda name, default=None: get_required(variables, "var", name, default),
        modules=SimpleNamespace(re=re, datetime=datetime),
    )
