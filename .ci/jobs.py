"""What users do with plainnet, a function a job, for an installed copy on any system.

    python jobs.py main report serve

Each job works in the current folder, through the command line, and checks its answers against the rule that
made its data. The data's names are beyond ASCII and Windows-1252, and are read back from pipes.
"""

import csv
import io
import json
import math
import random
import socket
import subprocess
import sys
import sysconfig
import time
import traceback
import urllib.request
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PLAINNET = [sys.executable, "-m", "plainnet"]
PATIENCE = 1800  # seconds for any one step, which is enough under an emulator

TARGET, LEAVES, STAYS = "kết quả", "rời đi", "継続"
QUICK = ("--target", TARGET, "--effort", "quick")
TEXTS = ["a fine film", "I loved it", "wonderful acting", "a dull film", "I hated it", "awful acting"] * 4
OPINIONS = (["good"] * 3 + ["bad"] * 3) * 4

JOBS: dict[str, Callable[[], None]] = {}


def job(function: Callable[[], None]) -> Callable[[], None]:
    JOBS[function.__name__] = function
    return function


def plainnet(*arguments: object, code: int = 0) -> str:
    """What the command prints, or its messages if it is meant to fail. Both must be UTF-8."""
    ended = subprocess.run([*PLAINNET, *map(str, arguments)], capture_output=True, timeout=PATIENCE)
    assert ended.returncode == code, (arguments, ended.returncode, ended.stderr.decode(errors="replace"))
    output, messages = ended.stdout.decode(), ended.stderr.decode()
    assert "Traceback" not in messages, messages
    return messages if code else output


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)


def write_csv(path: str, rows: Sequence[dict], encoding: str = "utf-8", separator: str = ",") -> str:
    with Path(path).open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(text, newline="")))


def customers(count: int, seed: int) -> list[dict]:
    """Those leave who pay more than their town's limit. The date tells nothing."""
    draw, limits, rows = random.Random(seed), {"Huế": 30, "Köln": 50, "東京": 70}, []
    for _ in range(count):
        price, town = round(draw.uniform(0, 100), 2), draw.choice(list(limits))
        since = f"{draw.randint(1, 28):02}/{draw.randint(1, 12):02}/{draw.randint(1960, 2024)}"
        outcome = LEAVES if price > limits[town] else STAYS
        rows.append({"price": price, "town": town, "since": since, TARGET: outcome})
    return rows


OLD, NEW = customers(600, seed=0), customers(200, seed=1)


def old_file() -> str:
    return write_csv("khách cũ.csv", OLD)


def new_file() -> str:
    return write_csv("khách mới.csv", NEW)


def check_predictions(predictions: Sequence[str]) -> float:
    """Their accuracy on the new customers, which must be high."""
    accuracy = sum(given == row[TARGET] for given, row in zip(predictions, NEW, strict=True)) / len(NEW)
    assert accuracy > 0.9, f"The accuracy is only {accuracy}."
    return accuracy


def predicted_by(model: str) -> list[str]:
    return [row["prediction"] for row in read_csv(plainnet("predict", model, new_file()))]


@cache
def quick_model() -> str:
    plainnet("fit", old_file(), *QUICK, "--out", "quick.plainnet")
    return "quick.plainnet"


def check_ranking(*models: str) -> None:
    """`compare` runs each of these, and each beats the baseline."""
    names = ",".join(["baseline", *models])
    ranking = json.loads(plainnet("compare", old_file(), "--target", TARGET, "--models", names, "--json"))
    assert all("error" not in model for model in ranking["models"]), ranking["models"]
    assert ranking["models"][-1]["name"] == "baseline", ranking["models"]


@job
def package() -> None:
    """The installed copy has its command and its mark for type checkers."""
    assert CHECKOUT / "src" not in Path(str(resources.files("plainnet"))).parents
    assert (resources.files("plainnet") / "py.typed").is_file()
    version = subprocess.check_output([Path(sysconfig.get_path("scripts"), "plainnet"), "--version"])
    assert version.startswith(b"plainnet ")


@job
def demo() -> None:
    assert "malignant" in plainnet("demo")


@job
def main(*flags: str) -> None:
    """Fit with the defaults, predict and evaluate."""
    assert TARGET in plainnet("fit", old_file(), "--target", TARGET, *flags, "--out", "mô hình.plainnet")
    plainnet("predict", "mô hình.plainnet", new_file(), "--out", "dự đoán.csv")
    written = read_csv(Path("dự đoán.csv").read_text(encoding="utf-8"))
    accuracy = check_predictions([row["prediction"] for row in written])
    scores = json.loads(plainnet("evaluate", "mô hình.plainnet", new_file(), "--json"))
    assert math.isclose(scores["metrics"]["accuracy"], accuracy)
    assert "'税'" in plainnet("fit", old_file(), "--target", "税", code=2)


@job
def small() -> None:
    """The main job with little arithmetic, for an emulator."""
    main("--effort", "quick", "--members", "2")


@job
def adult() -> None:
    """The main job on real data: the Adult census table in ../shared/data."""
    data = CHECKOUT.parent / "shared/data/tables/adult.csv.gz"
    plainnet("fit", data, "--target", "income", "--effort", "quick", "--out", "adult.plainnet")
    plainnet("predict", "adult.plainnet", data, "--out", "adult.csv")
    assert json.loads(plainnet("evaluate", "adult.plainnet", data, "--json"))["metrics"]["auc"] > 0.9


@job
def bare() -> None:
    """With no extra installed, a command that needs one says which."""
    assert '".[serve]"' in plainnet("serve", quick_model(), code=2)
    assert '".[onnx]"' in plainnet("export", quick_model(), "--out", "model.onnx", code=2)


@job
def linear() -> None:
    """Least squares finds an exact rule, among enough columns to reach the largest kernels of BLAS."""
    draw = random.Random(0)
    rows = [{f"x{column}": round(draw.gauss(), 3) for column in range(200)} for _ in range(500)]
    wide = write_csv("wide.csv", [row | {"y": round(sum(row.values()), 3)} for row in rows])
    assert (
        json.loads(plainnet("fit", wide, "--target", "y", "--model", "linear", "--json"))["metrics"]["r2"]
        > 0.99
    )


@job
def report() -> None:
    plainnet("evaluate", quick_model(), new_file(), "--report", "báo cáo.html")
    page = Path("báo cáo.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("<svg", TARGET, LEAVES, STAYS))


@job
def formats() -> None:
    """What Excel writes: a workbook, and text in UTF-16 and in Windows-1252."""
    expected = predicted_by(quick_model())
    for path in (_write_workbook("new.xlsx", NEW), write_csv("new.txt", NEW, "utf-16", "\t")):
        assert [row["prediction"] for row in read_csv(plainnet("predict", quick_model(), path))] == expected
    write_csv("western.csv", [{"Größe": size, "Stadt": "Köln"} for size in range(30)], "cp1252", ";")
    assert "Größe" in plainnet("inspect", "western.csv")


def _write_workbook(path: str, rows: Sequence[dict]) -> str:
    """The fewest parts that make an .xlsx file, so that no library for writing one need be installed."""
    lines = [
        "".join(f'<c t="inlineStr"><is><t>{cell}</t></is></c>' for cell in cells)
        for cells in [rows[0], *(row.values() for row in rows)]
    ]
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    parts = {
        "_rels/.rels": f'<Relationships><Relationship Id="b" Type="{links}/officeDocument" '
        'Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns:r="{links}"><sheets><sheet name="S" r:id="s"/></sheets>'
        "</workbook>",
        "xl/_rels/workbook.xml.rels": f'<Relationships><Relationship Id="s" Type="{links}/worksheet" '
        'Target="worksheets/s.xml"/></Relationships>',
        "xl/worksheets/s.xml": f"<worksheet><sheetData><row>{'</row><row>'.join(lines)}</row></sheetData>"
        "</worksheet>",
    }
    with zipfile.ZipFile(path, "w") as workbook:
        for name, content in parts.items():
            workbook.writestr(name, content)
    return path


@job
def text() -> None:
    draw, words = random.Random(0), ["the", "film", "was", "plot", "acting", "và", "rất", "long", "scene"]
    opinions = draw.choices(["good", "bad"], k=300)
    rows = [{"review": " ".join([*draw.choices(words, k=8), word]), TARGET: word} for word in opinions]
    scores = json.loads(plainnet("fit", write_csv("reviews.csv", rows), *QUICK, "--text", "review", "--json"))
    assert scores["metrics"]["accuracy"] > 0.9


@job
def images() -> None:
    """A folder for each class, of noisy pictures that are dark or light."""
    from PIL import Image

    draw = random.Random(0)
    for name, darkest in [("tối", 0), ("sáng", 100)]:
        (folder := Path("ảnh", name)).mkdir(parents=True)
        for number in range(50):
            pixels = bytes(darkest + draw.randrange(150) for _ in range(64))
            Image.frombytes("L", (8, 8), pixels).save(folder / f"{number}.png")
    assert json.loads(plainnet("fit", "ảnh", "--effort", "quick", "--json"))["metrics"]["accuracy"] > 0.9


@job
def stream() -> None:
    """Files named by a pattern, a chunk at a time; and predictions in Parquet."""
    import polars as pl

    for part in range(3):
        write_csv(f"part-{part}.csv", OLD[part::3])
    plainnet("fit", "part-*.csv", *QUICK, "--chunk-rows", 100, "--out", "streamed.plainnet")
    plainnet("predict", "streamed.plainnet", new_file(), "--chunk-rows", 70, "--out", "streamed.parquet")
    check_predictions(pl.read_parquet("streamed.parquet")["prediction"].to_list())


@job
def resume() -> None:
    """A fit that is killed and run again gives the model of one that never stopped."""
    fit = ["fit", old_file(), *QUICK, "--members", "1", "--epochs", "600", "--patience", "600", "--out"]
    plainnet(*fit, "whole.plainnet")
    command = [*PLAINNET, *fit, "resumed.plainnet", "--checkpoint", "progress"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: any(Path("progress").glob("fit-*.checkpoint")) or process.poll() is not None)
        process.kill()
    assert not Path("resumed.plainnet").exists(), "The fit ended before it could be killed."
    assert b"Continuing from" in subprocess.run(command, capture_output=True, check=True).stderr
    whole, resumed = (plainnet("predict", f"{name}.plainnet", new_file()) for name in ("whole", "resumed"))
    assert whole == resumed


@job
def forecast() -> None:
    """A week that repeats exactly goes on doing so."""
    from datetime import date, timedelta

    week = [10, 12, 14, 16, 30, 40, 20]
    days = [{"ngày": date(2024, 1, 1) + timedelta(day), "sales": week[day % 7]} for day in range(140)]
    flags = ["--target", "sales", "--time", "ngày", "--horizon", 7, "--effort", "quick"]
    rows = read_csv(plainnet("forecast", write_csv("sales.csv", days), *flags, "--report", "sales.html"))
    assert rows[0]["ngày"] == "2024-05-20", rows
    assert all(abs(float(row["prediction"]) - sales) < 2 for row, sales in zip(rows, week, strict=True)), rows
    assert "<svg" in Path("sales.html").read_text(encoding="utf-8")


@job
def compare() -> None:
    """With a rival in a process of its own. If that has no result, the command fails."""
    check_ranking("linear", "lightgbm")
    flags = ["--target", TARGET, "--models", "baseline,lightgbm", "--time-limit", 0.01]
    assert "No rival has a result" in plainnet("compare", old_file(), *flags, code=1)


@job
def blend() -> None:
    plainnet("fit", old_file(), *QUICK, "--model", "blend", "--out", "blend.plainnet")
    check_predictions(predicted_by("blend.plainnet"))


@job
def serve() -> None:
    """Two workers answer as `predict` does, and end when their parent is killed."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(route: str, body: object = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}{route}", data, headers)
        with direct.open(request, timeout=PATIENCE) as answer:
            return answer.read()

    def is_listening() -> bool:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    with subprocess.Popen([*PLAINNET, "serve", quick_model(), f"--port={port}", "--workers=2"]) as server:
        try:
            wait_until(lambda: is_listening() or server.poll() is not None)
            assert json.loads(ask("/health")) == {"status": "ok"}
            rows = [{name: cell for name, cell in row.items() if name != TARGET} for row in NEW]
            answers = json.loads(ask("/predict", {"rows": rows}))["predictions"]
            assert [answer["prediction"] for answer in answers] == predicted_by(quick_model())
            assert b"<html" in ask("/")
            assert b"plainnet_rows_total 200" in ask("/metrics")
        finally:
            server.kill()
    wait_until(lambda: not is_listening())


@job
def onnx() -> None:
    import numpy as np
    import onnxruntime

    plainnet("fit", old_file(), *QUICK, "--drop", "since", "--out", "plain.plainnet")
    plainnet("export", "plain.plainnet", "--out", "mô hình.onnx")
    session = onnxruntime.InferenceSession("mô hình.onnx")
    types = {"tensor(string)": object, "tensor(double)": np.float64, "tensor(float)": np.float32}
    inputs = {
        column.name: np.array([row[column.name] for row in NEW], types[column.type])
        for column in session.get_inputs()
    }
    assert session.run(["prediction"], inputs)[0].ravel().tolist() == predicted_by("plain.plainnet")


@job
def pretrained() -> None:
    """It downloads a small encoder, and gives that a text longer than it can read."""
    from plainnet import MLPClassifier

    model = MLPClassifier(pretrained="sentence-transformers/all-MiniLM-L6-v2", effort="quick", random_state=0)
    model.fit(TEXTS, OPINIONS)
    assert model.predict(["I loved it " * 500, "awful"]).tolist() == ["good", "bad"]


@job
def readstat() -> None:
    """An SPSS file, whose codes stand for its labels."""
    import polars as pl
    import pyreadstat

    towns = dict(enumerate(["Huế", "Köln", "東京"]))
    codes = pl.col("town").replace_strict({town: float(code) for code, town in towns.items()})
    coded = pl.DataFrame(NEW).drop(TARGET).with_columns(codes)
    pyreadstat.write_sav(coded, "coded.sav", variable_value_labels={"town": towns})
    Path("coded.sav").rename("khảo sát.sav")
    rows = read_csv(plainnet("predict", quick_model(), "khảo sát.sav"))
    check_predictions([row["prediction"] for row in rows])


@job
def torch() -> None:
    plainnet("fit", old_file(), *QUICK, "--engine", "torch", "--out", "torch.plainnet")
    check_predictions(predicted_by("torch.plainnet"))


@job
def rivals() -> None:
    """Boosted trees, and a network in PyTorch; and a blend whose trees share a process with PyTorch."""
    check_ranking("lightgbm", "catboost", "tabtransformer")
    plainnet("fit", old_file(), *QUICK, "--model", "blend", "--engine", "torch", "--out", "both.plainnet")
    check_predictions(predicted_by("both.plainnet"))


@job
def transformer() -> None:
    """It downloads a small model, and fine-tunes that."""
    from plainnet.rivals import Transformer

    model = Transformer(model="sentence-transformers/all-MiniLM-L6-v2", random_state=0).fit(TEXTS, OPINIONS)
    assert model.score(TEXTS, OPINIONS) > 0.5


@job
def docs() -> None:
    build = ["build", "--quiet", "--strict", "--config-file", CHECKOUT / "mkdocs.yml"]
    subprocess.run([sys.executable, "-m", "mkdocs", *build, "--site-dir", Path.cwd() / "site"], check=True)
    assert Path("site/index.html").is_file()


def run(names: Sequence[str]) -> bool:
    """Whether all of these jobs pass. One that fails does not stop the others."""
    failed = []
    for name in names:
        start = time.monotonic()
        try:
            JOBS[name]()
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"  {name}: {'FAILED' if name in failed else 'passed'} in {time.monotonic() - start:.0f} s")
    return not failed


if __name__ == "__main__":
    sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.exit(not run(sys.argv[1:] or sys.exit(f"Name some jobs: {' '.join(JOBS)}")))
