import runpy
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from types import FunctionType

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pytest
import torch
from hypothesis import settings

import fairsid
from fairsid.data.events import Events
from fairsid.data.prepare import prepare
from fairsid.data.reading.inputs import read_inputs
from fairsid.data.reading.settings import DataSettings
from fairsid.data.sample import generate_shop
from fairsid.data.split import SplitSettings
from fairsid.flow.tasks import without_prefect
from fairsid.model.item_model import ItemModel
from fairsid.model.network import ModelSettings
from fairsid.stages import run_stage
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.workspace.params import overriding
from fairsid.workspace.workspace import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def quick():
    """Settings that run every stage for real in a few seconds."""
    return {
        "tokenize.steps": 40,
        "model.width": 32,
        "model.history": 8,
        "train.max_epochs": 4,
        "train.learning_rate": 0.01,
        "finetune.max_epochs": 1,
        "rank.requests": 1200,
        "rank.max_steps": 80,
        "retrain.last_pass_epochs": 0,
    }


@pytest.fixture(scope="session")
def shop():
    return generate_shop(users=600)


@pytest.fixture(scope="session")
def items_with_vectors(shop):
    """Words of the title as vectors, so that most tests need no text encoder."""
    titles = [title.split() for title in shop["items"]["title"].to_pylist()]
    words = sorted({word for title in titles for word in title})
    vectors = [[float(word in title) for word in words] for title in titles]
    prices = pa.array([None if row % 50 == 0 else row % 97 + 0.5 for row in range(len(titles))])
    return shop["items"].append_column("price", prices).append_column("vector", pa.array(vectors))


@pytest.fixture(scope="session")
def split():
    def split(events, items=None, impressions=None, **settings):
        inputs = read_inputs(events, items, impressions, DataSettings())
        return prepare(inputs, SplitSettings(**settings))

    return split


@pytest.fixture(scope="session")
def dataset(split, shop, items_with_vectors):
    return split(shop["events"], items_with_vectors)


@pytest.fixture(scope="session")
def recommender(shop, items_with_vectors, quick):
    return fairsid.fit(shop["events"].to_pandas(), items_with_vectors, settings=quick)


@pytest.fixture(scope="session")
def random_model():
    """An untrained model on 60 items, many of which share an ID."""

    def random_model(
        generated_levels=2, items=60, tokens=4, device="cpu", backbone=None, kind=ItemModel
    ):
        torch.manual_seed(0)
        coded = CodedItems(
            vectors=torch.nn.functional.normalize(torch.randn(items, 8)),
            codes=torch.randint(tokens, (items, 3)),
            counts=torch.tensor(np.random.default_rng(0).zipf(1.5, items).clip(max=99) - 1),
            origins=torch.arange(tokens).repeat(3, 1),
        )
        shape = ModelSettings(
            width=16, history=5, generated_levels=generated_levels, backbone=backbone
        )
        model = kind(coded.to(torch.device(device)), shape).eval()
        for parameter in model.parameters():
            parameter.data += 0.2 * torch.randn(parameter.shape).to(device)
        return model

    return random_model


@pytest.fixture(scope="session")
def language_model(tmp_path_factory):
    """The folder of a tiny, untrained Hugging Face model of this family."""

    @cache
    def language_model(family="llama"):
        from transformers import AutoConfig, AutoModelForCausalLM

        shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = AutoConfig.for_model(family, vocab_size=8, intermediate_size=24, **shape)
        folder = tmp_path_factory.mktemp(family)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
        return str(folder)

    return language_model


@pytest.fixture(scope="session")
def serving():
    """Start a module as a server on loopback, and yield a client once it is ready."""

    @contextmanager
    def serving(*words, ready="/readyz", python=sys.executable, **options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        server = subprocess.Popen([python, "-m", *map(str, words), f"--port={port}"], **options)
        try:
            url = f"http://127.0.0.1:{port}"
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                for _ in range(900):
                    assert server.poll() is None
                    with suppress(httpx.TransportError):
                        if client.get(ready).is_success:
                            break
                    time.sleep(0.2)
                yield client
        finally:
            children = psutil.Process(server.pid).children(True) if server.poll() is None else []
            server.terminate()
            server.wait(60)
            for child in psutil.wait_procs(children, timeout=3)[1]:
                child.kill()

    return serving


@pytest.fixture(scope="session")
def events_of():
    """Untyped events that all train. By default each is a basket of its own."""

    def events_of(user, item, basket=None):
        user, item = np.asarray(user), np.asarray(item)
        basket = np.arange(len(user)) if basket is None else np.asarray(basket)
        rest = 0 * user, np.full(len(user), -1, np.int8), np.full(len(user), np.nan, "f"), user >= 0
        return Events(user, item, basket, basket, *rest)

    return events_of


@pytest.fixture(scope="session")
def command():
    """Run a module as a user would, and check its exit status."""

    def command(*words, status=0, module="fairsid", **options):
        line = [sys.executable, "-m", module, *map(str, words)]
        done = subprocess.run(line, capture_output=True, text=True, timeout=400, **options)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        assert "Warning" not in done.stderr
        return done

    return command


@pytest.fixture(scope="session")
def flow():
    """Run a workspace's own flow in this process, with no Prefect or DVC around its steps."""

    def reproduce(workspace, stage):
        run_stage(Workspace.open(workspace.root), stage)

    def flow(folder, name, overrides=None, **parameters):
        with without_prefect(), overriding(folder, overrides or {}):
            steps = runpy.run_path(str(folder / "flows" / f"{name}.py"))[name]
            steps = getattr(steps, "fn", steps)  # A flow may use Prefect's own decorator.
            changes = {"step": lambda work, *_: work, "reproduce": reproduce, "package": id}
            return FunctionType(
                steps.__code__, steps.__globals__ | changes, argdefs=steps.__defaults__
            )(str(folder), **parameters)

    return flow
