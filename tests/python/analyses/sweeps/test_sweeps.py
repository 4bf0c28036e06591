import inspect
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import fields
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.metrics import adjusted_rand_score
from tissues import simulate_stripes

import stbridge as st
from stbridge.analyses.sweeps.parameters import SweepParameters
from stbridge.cli import main
from stbridge.cli.sweep import _parse_method

PYTHON_PATH = os.pathsep.join(
    [str(Path(st.__file__).parents[1]), str(Path(__file__).parent), str(Path(__file__).parents[2])]
)


def predict_noisy_labels(adata, seed, noise=0.3):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(adata.n_obs) < noise, 9, adata.obs["truth"])


def log_and_predict(adata, seed):
    """Log each call to the file $CALLS, and block at the seed $HANG if it is set."""
    with open(os.environ["CALLS"], "a") as calls:
        print(seed, file=calls)
    if str(seed) == os.environ.get("HANG"):
        print("hanging", flush=True)
        threading.Event().wait(60)
    return predict_noisy_labels(adata, seed)


def make_sample(seed=0, kinds=(0, 1, 2)):
    return simulate_stripes(kinds, side=12, seed=seed, depth=0.15)


def assert_sweeps_equal(first, second):
    for name in ("runs", "summary", "tests"):
        assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def read_files(directory):
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


@pytest.mark.slow
def test_run_equals_find_domains_on_one_sample():
    samples = {"a": make_sample(), "b": make_sample(1, (0, 1))}
    joined = anndata.concat(samples, label="slide", index_unique="-")
    joined.obs["truth"] = joined.obs["truth"].mask(np.arange(288) % 7 == 0)
    method = {"method": "prior", "alpha": 2, "cluster": "bayesian"}
    result = st.seed_sweep(joined, method, [3, 8], truth="truth", sample_key="slide")
    assert list(joined.obs) == ["truth", "slide"] and len(result.runs) == 4
    for run in result.runs.to_dict("records"):
        sample = joined[joined.obs["slide"] == run["sample"]].copy()
        st.find_domains(sample, sample.obs["truth"].nunique(), random_state=run["seed"], **method)
        expected = st.score_domains(sample, "truth").iloc[0]
        for score in result.summary["score"].unique():
            assert run[score] == pytest.approx(expected[score])
    assert list(result.runs["n_domains"]) == [3, 3, 2, 2]


def test_summary_and_wilcoxon_follow_their_formulas():
    data = [make_sample(kinds=range(n)) for n in range(2, 7)]
    methods = {
        "good": partial(predict_noisy_labels, noise=0.1),
        "bad": predict_noisy_labels,
        "twin": predict_noisy_labels,
    }
    result = st.seed_sweep(data, methods, 3, truth="truth")
    values = np.array(
        [
            [
                adjusted_rand_score(a.obs["truth"], predict_noisy_labels(a, seed))
                for seed in range(3)
            ]
            for a in data
        ]
    )
    summary = result.summary.set_index(["method", "score", "sample"])
    for sample, x in {"2": np.sort(values[1]), "pooled": np.sort(values.ravel())}.items():
        quantiles = np.interp([0.5, 0.05, 0.95], np.linspace(0, 1, len(x)), x)
        cv = np.sqrt(np.mean((x - x.mean()) ** 2)) / x.mean()
        assert list(summary.loc["bad", "ARI", sample]) == pytest.approx(
            [len(x), 0, x.mean(), *quantiles, cv]
        )
    tests = result.tests.query("score == 'ARI'").set_index(["method", "baseline"])
    assert list(tests.loc[("good", "bad"), ["n_sections", "n_better", "pvalue"]]) == [5, 5, 1 / 32]
    assert tests.loc[("bad", "good"), "pvalue"] == tests.loc[("bad", "twin"), "pvalue"] == 1


def test_without_truth_seeds_are_compared():
    adata = make_sample()
    result = st.seed_sweep(adata, [predict_noisy_labels, "consensus"], 3, n_domains=3)
    with_first = [
        adjusted_rand_score(predict_noisy_labels(adata, 0), predict_noisy_labels(adata, seed))
        for seed in (1, 2)
    ]
    assert result.runs["agreement"][0] == pytest.approx(np.mean(with_first))
    assert list(result.summary.iloc[1][["score", "mean", "cv"]]) == ["agreement", 1, 0]


@pytest.mark.slow
def test_spari_is_omitted_with_warning_without_r():
    code = "import stbridge, test_sweeps as t\n"
    code += "sweep = stbridge.seed_sweep(t.make_sample(), t.predict_noisy_labels, 1, truth='truth')"
    code += "\nprint(*sweep.summary['score'])"
    env = {"PYTHONPATH": PYTHON_PATH, "PATH": ""}
    process = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert process.stdout.split() == ["ARI", "NMI"] and "spARI is left out" in process.stderr


def test_failed_runs_are_counted_and_stored(tmp_path, caplog):
    calls = []

    def predict_or_fail(adata, seed):
        calls.append(seed)
        truth = adata.obs.pop("truth")  # the next run must have it again
        return [truth[::-1], None, truth[:5], truth.mask(truth == 0)][seed]

    for _ in range(2):
        result = st.seed_sweep(make_sample(), predict_or_fail, 5, truth="truth", folder=tmp_path)
        assert list(result.runs["error"]) == [
            "",
            "Expected a label for each of 144 spots, not NoneType.",
            "Expected a label for each of 144 spots, not shape (5,).",
            "48 of 144 spots got no label.",
            "IndexError: list index out of range",
        ]
        assert list(result.summary.iloc[0][["n_runs", "n_failed", "mean"]]) == [5, 4, 1]
    assert calls == [0, 1, 2, 3, 4] and "4 of 5 runs of 'predict_or_fail' failed" in caplog.text
    assert [text.get_text() for text in st.pl.sweep(result).axes[-1].texts] == ["4 failed"]


def test_labels_are_matched_by_name():
    def shuffle_labels(adata, seed):
        return adata.obs["truth"].sample(frac=1, random_state=seed)

    assert list(st.seed_sweep(make_sample(), shuffle_labels, 2).runs["agreement"]) == [1, 1]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.slow
def test_a_killed_sweep_resumes_and_extends(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    code = "import sys, stbridge, test_sweeps as t\n"
    code += "stbridge.seed_sweep(t.make_sample(), t.log_and_predict, 5, folder=sys.argv[1])"
    command = [sys.executable, "-c", code, tmp_path / "out"]
    env = os.environ | {"PYTHONPATH": PYTHON_PATH, "HANG": "3"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "hanging\n"
        child.kill()
    assert child.returncode == -signal.SIGKILL
    resumed = st.seed_sweep(make_sample(), log_and_predict, 7, folder=tmp_path / "out")
    assert "".join((tmp_path / "calls").read_text().split()) == "0123" + "3456"
    assert_sweeps_equal(resumed, st.seed_sweep(make_sample(), log_and_predict, 7))


def test_store_rejects_other_settings_and_corrupt_files(tmp_path):
    def run_sweep(adata=None, noise=0.3, alpha=1, name="../x", **options):
        data = {name: make_sample() if adata is None else adata}
        methods = {
            "../../y": partial(predict_noisy_labels, noise=noise),
            "p": {"method": "prior", "alpha": alpha},
        }
        return st.seed_sweep(data, methods, 1, truth="truth", folder=tmp_path, **options)

    first, before = run_sweep(), read_files(tmp_path)
    assert sorted(file.name for file in before) == ["0-0-0.npz", "1-0-0.npz", "sweep.json"]
    dense, moved, relabeled = make_sample(), make_sample(), make_sample()
    dense.X = dense.X.toarray().astype(np.float32)
    moved.obsm["spatial"][0, 0] -= 0.1
    relabeled.obs.loc["0", "truth"] = 1
    assert_sweeps_equal(first, run_sweep(dense, alpha=1.0))
    changes = [{"noise": 0.2}, {"alpha": 2}, {"name": "z"}, {"n_domains": 2}]
    for change in changes + [{"adata": changed} for changed in (make_sample(1), moved, relabeled)]:
        with pytest.raises(st.InputError, match="differs in"):
            run_sweep(**change)
    assert read_files(tmp_path) == before

    run, manifest = tmp_path / "runs" / "0-0-0.npz", tmp_path / "sweep.json"
    for data in (before[run][:99], before[run.with_name("1-0-0.npz")], pickle.dumps([1]), b""):
        run.write_bytes(data)
        with pytest.raises(st.InputError, match="damaged"):
            run_sweep()
    manifest.write_text(json.dumps(json.loads(before[manifest]) | {"format": 2}))
    with pytest.raises(st.InputError, match="reads format 1"):
        run_sweep()
    manifest.write_text("[]")
    with pytest.raises(st.InputError, match="not a sweep's"):
        run_sweep()
    manifest.rename(tmp_path / "notes.txt")
    with pytest.raises(st.InputError, match=r"holds 'notes\.txt'"):
        run_sweep()


def test_store_distinguishes_functions(tmp_path):
    class Model:
        def __init__(self, noise):
            self.noise = noise

        def __call__(self, adata, seed):
            return predict_noisy_labels(adata, seed, self.noise)

    def make_closure(noise):
        return lambda adata, seed: predict_noisy_labels(adata, seed, noise)

    for index, factory in enumerate([Model, make_closure, lambda noise: Model(noise).__call__]):
        run_sweep = partial(st.seed_sweep, make_sample(), seeds=2, folder=tmp_path / str(index))
        assert_sweeps_equal(run_sweep(factory(0.1)), run_sweep(factory(0.1)))
        with pytest.raises(st.InputError, match="differs in methods"):
            run_sweep(factory(0.2))


@pytest.mark.slow
def test_executors_give_the_same_tables(tmp_path):
    data, methods = [make_sample(), make_sample(1)], ["prior", predict_noisy_labels]
    expected = st.seed_sweep(data, methods, 2, truth="truth")
    assert (expected.runs["error"] == "").all()
    for pool in (ThreadPoolExecutor(3), ProcessPoolExecutor(1, get_context("spawn"))):
        with pool:
            assert_sweeps_equal(
                expected, st.seed_sweep(data, methods, 2, truth="truth", executor=pool)
            )
            if isinstance(pool, ProcessPoolExecutor):
                with pytest.raises(st.InputError, match="The executor failed"):
                    st.seed_sweep(data, lambda a, seed: 0, 2, executor=pool, folder=tmp_path)
    assert not list(tmp_path.glob("runs/*"))


@pytest.mark.torch
@pytest.mark.slow
def test_training_on_threads_keeps_each_runs_seed():
    star = {"method": "star", "recipe": "published", "n_epochs": 5}  # from a random start
    run_sweep = partial(st.seed_sweep, make_sample(), star, 3, n_domains=3)
    expected = run_sweep()
    assert (expected.runs["agreement"] < 1).all()
    with ThreadPoolExecutor(3) as pool:
        assert_sweeps_equal(expected, run_sweep(executor=pool))


@pytest.mark.r
def test_mclust_is_not_submitted_to_executor():
    with ThreadPoolExecutor() as closed:
        pass
    method = {"method": "prior", "cluster": "mclust"}
    result = st.seed_sweep(simulate_stripes(side=12), method, 1, truth="truth", executor=closed)
    assert result.runs["ARI"][0] > 0.9


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        ("nope", {}, "method must be one of"),
        ([], {}, "methods is empty"),
        (["prior", {"method": "prior", "alpha": 1}], {}, "its own name"),
        ({"method": "consensus", "alpha": 1}, {}, "alpha cannot be used"),
        ({"method": "prior", "alpha": -1}, {}, "alpha must be"),
        ({"method": "prior", "random_state": 1}, {}, "use seeds"),
        ({"method": "prior", "use_rep": "X"}, {}, "not an embedding"),
        ({"method": "star", "prior": False, "alpha": 1}, {}, "alpha cannot be used"),
        ({"method": "star", "use_rep": "spatial"}, {}, "use_rep cannot be used"),
        pytest.param({"method": "star", "device": "cuda:99"}, {}, "GPUs", marks=pytest.mark.torch),
        (predict_noisy_labels, {"n_domains": 3}, "n_domains cannot be used"),
        ("prior", {"seeds": 1}, "at least two"),
        ("prior", {"seeds": [1, 1]}, "different numbers"),
        ("prior", {"truth": "nope"}, "not a column"),
        ("prior", {"truth": "truth", "sample_key": "truth"}, "under two labels"),
        ("prior", {"layer": "scaled"}, "Raw counts are needed"),
        ("prior", {"executor": 4}, "executor must be"),
    ],
)
def test_invalid_input_raises_before_writing(tmp_path, methods, options, message):
    adata = make_sample()
    adata.layers["scaled"] = -adata.X
    with pytest.raises(st.InputError, match=message):
        st.seed_sweep(adata, methods, folder=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.torch
@pytest.mark.slow
def test_model_options_are_normalized_in_the_manifest(tmp_path):
    method = {"method": "star", "n_epochs": 2.0, "beta": 1, "n_neighbors": 4.0, "device": "cpu"}
    st.seed_sweep(make_sample(), method, 2, n_domains=3, folder=tmp_path)
    [(_, stored)] = json.loads((tmp_path / "sweep.json").read_text())["settings"]["methods"]
    expected = {"beta": 1.0, "device": "cpu", "method": "star", "n_epochs": 2, "n_neighbors": 4}
    assert repr(stored) == repr(expected)


def test_signature_defaults_match_parameters():
    signature = inspect.signature(st.seed_sweep)
    for field in fields(SweepParameters):
        assert signature.parameters[field.name].default == field.default


def test_cli_parses_booleans_case_insensitively():
    _, options = _parse_method("star:swa=False,anneal=TRUE,batch_key=Slide")
    assert options == {"method": "star", "swa": False, "anneal": True, "batch_key": "Slide"}


@pytest.mark.slow
def test_cli_output_matches_python_api(tmp_path, capsys):
    paths, output_directory = [tmp_path / "=a.h5ad", tmp_path / "b.h5ad"], tmp_path / "out"
    for seed, path in enumerate(paths):
        make_sample(seed).write_h5ad(path)
    command = ["sweep", *map(str, paths), "-o", str(output_directory), "--truth", "truth"]
    command += ["--method", "prior", "--method", "prior:alpha=2"]
    assert main([*command, "--seeds", "1"]) == 0
    assert main([*command, "--seeds", "2", "--workers", "2"]) == 0
    methods = {"prior": "prior", "prior:alpha=2": {"method": "prior", "alpha": 2}}
    expected = st.seed_sweep(paths, methods, 2, truth="truth")
    for name, column in {"runs": "ARI", "summary": "cv", "tests": "pvalue"}.items():
        written = pd.read_csv(output_directory / f"{name}.csv")[column]
        assert list(written) == pytest.approx(list(getattr(expected, name)[column]))
    assert set(pd.read_csv(output_directory / "runs.csv")["sample"]) == {"'=a", "b"}
    assert (output_directory / "sweep.png").read_bytes().startswith(b"\x89PNG")
    assert main([*command, "--domains", "2"]) == 1
    stderr = capsys.readouterr().err
    assert "differs in" in stderr and "--domains" in stderr
    assert main([*command, "--seeds", "1", "--domains", "99", "-o", str(tmp_path / "bad")]) == 1
    assert "Every run failed. The first reason: 99 domains" in capsys.readouterr().err
