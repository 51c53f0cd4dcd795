"""Times `tuner ui` and the commands on a sweep of 20,000 trials: python -m benchmarks.live_app"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.reporting import folders
from tests.reporting.browser import chromium


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        folder = folders.make(Path(scratch, "large"), 20_000).path
        print(f"log: {(folder / 'log.jsonl').stat().st_size / 1e6:.1f} MB")
        page, tuner = browser.new_page(), [sys.executable, "-m", "tuner"]
        page.set_default_timeout(120_000)
        began = time.perf_counter()

        def lap(name: str) -> None:
            print(f"{name}: {time.perf_counter() - began:.2f} s", flush=True)

        command = [*tuner, "ui", str(folder), "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
            try:
                link = ui.stdout.readline().strip()
                lap("the link is printed")
                for visit in ("first visit, at once", "second visit"):
                    began = time.perf_counter()
                    page.goto(link)
                    page.wait_for_selector("body[data-listed]")
                    lap(f"{visit}: the answer and the table")
                    page.wait_for_selector("body[data-drawn]")
                    lap(f"{visit}: the charts")

                began = time.perf_counter()
                subprocess.run([*tuner, "add", str(folder), "--set", "lr=0.001"], check=True)
                lap("tuner add, with no driver")
                with page.expect_response(lambda r: "cursor=" in r.url) as caught:
                    pass
                size, timing = len(caught.value.body()), caught.value.request.timing
                print(f"a refresh: {size / 1e3:.1f} kB in {timing['responseEnd']:.0f} ms")
            finally:
                ui.terminate()


if __name__ == "__main__":
    main()
