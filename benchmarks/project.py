"""A tallyvec project that the benchmarks drive through the command line."""

import shutil
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from tallyvec.engine.lifecycle import Engine
from tallyvec.project.scaffold.init import build_file_source, make_project
from tallyvec.project.scaffold.model_files import build_model_files
from tallyvec.project.scaffold.package import add_package
from tallyvec.project.sets import JOB_INPUTS


def get_source_reference(data_file: Path) -> dict[str, str]:
    """Return the `from` of a set that reads `data_file`, once `BenchmarkProject.declare_sets` has declared it."""
    return {"source": "raw", "table": f"{data_file.stem}_rows"}


class BenchmarkProject:
    """A new project in the directory `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.warehouse = Engine(root).directory.warehouse
        make_project(root)
        add_package(root)

    def run_command(self, *arguments: str, program: str = "tallyvec") -> str:
        """Run `program` with `arguments` in the project, and return its standard output."""
        executable = Path(sys.executable).with_name(program)
        result = subprocess.run([executable, *arguments], cwd=self.root, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(result.stdout + result.stderr)
        return result.stdout

    def clear_build_cache(self) -> None:
        """Make the next run build every table, as it does after the rows have changed."""
        (self.root / ".tallyvec/built.json").unlink(missing_ok=True)

    def get_jvm_pid(self) -> int:
        state = Engine(self.root).find()
        assert state
        return state.pid

    def declare_sets(
        self,
        data_file: Path,
        sets: dict[str, dict[str, Any]],
        all_tables: bool = False,
        file_options: dict[str, Any] | None = None,
        other_files: Collection[Path] = (),
    ) -> None:
        """Replace the project's sets with `sets`, and load `data_file` and `other_files` as sources.

        By default a set reads `data_file`, with `file_options`, and has the entity `id`. It gets the dbt models that
        the job needs, or with `all_tables` those that `tallyvec init` writes.
        """
        source: dict[str, Any] = {"name": "raw"} | build_file_source(
            data_file.stem, {"path": str(data_file)} | (file_options or {})
        )
        source["tables"] += [build_file_source(path.stem, {"path": str(path)})["tables"][0] for path in other_files]
        defaults = {"from": get_source_reference(data_file), "entity": ["id"]}
        configs = {name: defaults | config for name, config in sets.items()}

        file_texts = {"sources.yml": yaml.safe_dump({"sources": [source]})}
        for name, config in configs.items():
            if all_tables:
                file_texts |= build_model_files(name, config)
            else:
                file_texts |= {f"{name}__{table}.sql": f"{{{{ tallyvec.{table}('{name}') }}}}" for table in JOB_INPUTS}
        models_directory = self.root / "models"
        shutil.rmtree(models_directory, ignore_errors=True)
        models_directory.mkdir()
        for file_name, text in file_texts.items():
            (models_directory / file_name).write_text(text)

        definition = {
            "name": "bench",
            "profile": "tallyvec",
            "flags": {"send_anonymous_usage_stats": False},
            "vars": {"tallyvec_feature_sets": configs},
        }
        (self.root / "dbt_project.yml").write_text(yaml.safe_dump(definition, sort_keys=False))
        self.run_command("load")

    def query_numbers(self, query: str) -> np.ndarray:
        """Return the result of `query`, which must select one numeric column."""
        return np.array(self.run_command("sql", query, "--format", "csv").split()[1:], float)

    def read_component_column(self, column: str) -> np.ndarray:
        """Return `column` of the table `s__components`, in the order of the components."""
        return self.query_numbers(f"select {column} from s__components order by component")

    def get_table_directory(self, table: str) -> Path:
        """Return the directory that holds the files of the latest build of `table`."""
        return max(self.warehouse.glob(f"tallyvec__tallyvec.db/{table}__2*"))
