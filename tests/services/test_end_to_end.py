"""End to end without mocks: the gateway, Redis, Ray Serve, and SmolLM2 with two adapters, each trained on one
reply.
"""

import json

import httpx
import pytest
import redis
import yaml

from groundplan_benchmarks.harness.servers import serve_gateway
from support import build_virtualhome_request, get_object_name
from support.model_fixtures import (
    build_hosted_model,
    filter_running_processes,
    find_non_loopback_sockets,
    get_descendant_processes,
    wait_until,
)

TOASTER = get_object_name("toaster")
PLAN = [f"RUN({TOASTER})", f"SWITCHON({TOASTER})"]  # The planner would walk.
ANSWER = json.dumps({"plan": PLAN})
TRAINING_EXAMPLES = {"actions": (f"Reach ON({TOASTER})", ANSWER), "evaluator": (f"Judge {ANSWER}", "CORRECT")}


def train_adapter(base, directory, question, reply):
    import peft
    import torch
    import transformers

    torch.manual_seed(0)
    torch.set_num_threads(1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    lora = peft.LoraConfig(
        r=8, lora_alpha=32, target_modules=r".*layers\.2[5-9]\.mlp\..*_proj"
    )  # cheap to train
    model = peft.get_peft_model(model, lora)
    messages = [{"role": "user", "content": question}]
    prompt = tokenizer.encode(
        tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    )
    answer = tokenizer.encode(reply + tokenizer.eos_token)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(60):
        loss = model(
            input_ids=torch.tensor([prompt + answer]), labels=torch.tensor([[-100] * len(prompt) + answer])
        ).loss
        if loss < 0.01:
            break
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    model.save_pretrained(directory)
    return str(directory)


@pytest.fixture
def config_path(smol_directory, tmp_path):
    adapters = {
        name: train_adapter(smol_directory, tmp_path / name, *example)
        for name, example in TRAINING_EXAMPLES.items()
    }
    (tmp_path / "actions.tiny.txt").write_text("Reach $goals")
    (tmp_path / "evaluator.txt").write_text("Judge $answer")
    step = {"model": "actions", "prompt": "tiny", "max_tokens": 48, "refine": {"evaluator": "evaluator"}}
    document = {
        "version": 1,
        "hosted": [build_hosted_model("smol", smol_directory, adapters=adapters, context=1024).model_dump()],
        "templates": ".",
        "routes": {"virtualhome/actions": [step, "planner"]},
    }
    (tmp_path / "serve.yaml").write_text(yaml.safe_dump(document))
    return str(tmp_path / "serve.yaml")


def test_hosted_model_plan_is_verified_evaluated_and_cached(wheel, encoder, config_path, redis_server):
    others = get_descendant_processes()
    options = ("--profile", "cpu", "--config", config_path, "--redis-url", redis_server[1])
    with serve_gateway(*options) as url, httpx.Client(base_url=url, timeout=90, trust_env=False) as client:
        reply = client.post("/v1/actions", json=build_virtualhome_request(goals=["ON(toaster)"])).json()
        assert (reply["plan"], reply["source"], reply["verdict"]) == (PLAN, "model", {"status": "verified"})
        calls = [entry for entry in reply["trace"] if entry["stage"] == "model"]
        assert [(call["model"], call["completion_tokens"] > 0) for call in calls] == [
            (n, True) for n in TRAINING_EXAMPLES
        ]
        assert (reply["trace"][-1]["stage"], reply["trace"][-1]["outcome"]) == ("evaluator", "ok")

        assert client.post("/v1/actions", json=build_virtualhome_request(goals=["ON(toaster)"])).json()[
            "cached"
        ]
        with redis.from_url(redis_server[1]) as store:
            assert len(store.keys("groundplan:answer:*")) == 1

        fallback_reply = client.post(
            "/v1/actions", json=build_virtualhome_request(goals=["INSIDE(cat, bedroom)"])
        ).json()
        assert (fallback_reply["source"], fallback_reply["verdict"]) == ("planner", {"status": "verified"})

        started = get_descendant_processes() - others
        assert find_non_loopback_sockets(started) == []
    wait_until(lambda: not filter_running_processes(started), seconds=30)
