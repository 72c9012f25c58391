"""One small study on a real model, through transformers, llama.cpp's server and vLLM."""

import importlib.util
from contextlib import ExitStack

import pytest

from semlake.extract.backends.hub import model_folder
from semlake.extract.backends.protocol import ModelSpec
from support.servers import find_llama_server, llama_server, write_gguf
from support.studies import write_study

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BODY = """
[forced_choice]
style = "few_shot"
candidates = 8
greedy_retries = 0
sampled_retries = 0
retest_cues = 0
[free_association]
temperature = 0
runs = 1
[states]
strategies = ["meaning"]
"""


@pytest.mark.slow
def test_greedy_answers_agree(semlake_, tmp_path, prefect):
    models = [f'{{id = "{MODEL}", label = "transformers"}}']
    with ExitStack() as stack:
        if importlib.util.find_spec("vllm"):
            models.append(f'{{id = "{MODEL}", label = "vllm", backend = "vllm"}}')
        if find_llama_server():
            write_gguf(model_folder(ModelSpec(MODEL), weights=True), tmp_path / "model.gguf")
            url = stack.enter_context(llama_server(tmp_path / "model.gguf", threads=2))
            models.append(f'{{id = "llama.cpp", backend = "http", base_url = "{url}"}}')
        if len(models) == 1:
            pytest.skip("needs vLLM or llama.cpp")
        semlake_("run", write_study(tmp_path / "s.toml", models, BODY))
    agreement = semlake_.rows("""
        select other.model, count(*), count(*) filter (other.output = ours.output)
        from attempts as ours join attempts as other using (paradigm, cue, run, candidate_group)
        where ours.model = 'transformers' and other.model != 'transformers' group by all""")
    print(agreement)
    assert len(agreement) == len(models) - 1
    assert all(n_equal >= 0.95 * n for _, n, n_equal in agreement)
