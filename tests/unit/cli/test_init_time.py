"""The options of `tallyvec init` that concern the cutoff."""

import yaml

from support.cli import run_cli
from support.unfitted import build_stored_model
from tallyvec.config.resolve import resolve_config
from tallyvec.model import model_file


def test_init_writes_the_time_options_only_on_request_and_takes_them_from_a_model(tmp_path, macros):
    (tmp_path / "a.csv").write_text("id,Born,Due\n1,1990-01-01,2026-05-01\n")

    def run_init(name, options):
        run_cli("init", ".", "--name", name, "--data", "a.csv", "--as-of", "2026-01-01", *options.split(), cwd=tmp_path)
        return yaml.safe_load((tmp_path / "dbt_project.yml").read_text())["vars"]["tallyvec_feature_sets"][name]

    columns = "--entity id --numeric days_since_born --days-since born,due:known_in_advance"
    expected = {"static": True, "time_zone": "Asia/Tokyo"}
    expected["days_since"] = {"Born": {}, "Due": {"known_in_advance": True}}
    assert run_init("plain", columns).keys().isdisjoint(["static", "time_zone"])
    config = run_init("s", f"{columns} --static --time-zone Asia/Tokyo")
    assert expected.items() <= config.items()

    model_file.save_model_file(build_stored_model(resolve_config("s", config)), tmp_path / "m.tvec")
    assert expected.items() <= run_init("pinned", "--model m.tvec --days-since Born").items()

    several = run_init("several", f"{columns} --input people --static --time-zone Asia/Tokyo")
    assert (several["time_zone"], several["inputs"]["people"]["static"]) == ("Asia/Tokyo", True)
