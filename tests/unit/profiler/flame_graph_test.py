"""Drives flame graphs of a real run in a browser. Usage: flame_graph_test.py BUILD_DIR"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "support"))
from browser import browser  # noqa: E402


def frame(page: Any, name: str) -> Any:
    return page.find_element("xpath", f'//div[contains(@class, "frame") and text()="{name}"]')


def main(build: Path, scratch: Path) -> None:
    # A thread is named after its program.
    program = scratch / "<img src=x>"
    program.symlink_to(build / "tests/bin/burner")
    profile = [str(build / "bin/croupier"), "profile"]
    for output, times in (("a.html", "600 200"), ("a.pb.gz", "300 100"), ("b.pb.gz", "100 400")):
        options = ["--local-dir", ".", "--options", "cstack=dwarf", "--output", output]
        assert subprocess.run([*profile, "run", *options, "--", program, *times.split()], cwd=scratch).returncode == 7
    subprocess.run([*profile, "diff", "a.pb.gz", "b.pb.gz", "--output", "diff.html"], cwd=scratch, check=True)

    with browser() as page:
        page.get((scratch / "a.html").as_uri())
        whole = frame(page, "all").size["width"]
        assert 0.65 < frame(page, "BurnFirst").size["width"] / whole < 0.85
        assert frame(page, "[<img src=x>]") and not page.find_elements("tag name", "img")

        page.find_element("id", "search").send_keys("second")
        assert [match.text for match in page.find_elements("class name", "match")] == ["BurnSecond"]
        assert 15 < float(page.find_element("id", "matched").text.split("%")[0]) < 35

        frame(page, "BurnSecond").click()
        assert frame(page, "BurnSecond").size["width"] == whole
        assert "BurnFirst" not in page.find_element("id", "graph").text
        page.find_element("id", "reset").click()
        assert frame(page, "BurnFirst")

        page.get((scratch / "diff.html").as_uri())
        for name, grew in (("BurnFirst", False), ("BurnSecond", True)):
            red, _, blue, _ = map(float, frame(page, name).value_of_css_property("background-color")[5:-1].split(","))
            assert (red > blue) == grew


with tempfile.TemporaryDirectory() as directory:
    main(Path(sys.argv[1]), Path(directory))
